# The recommended 13B-class study: ungated, with LoRA.
extends: qwen2.5-7b
model: Qwen/Qwen2.5-14B
