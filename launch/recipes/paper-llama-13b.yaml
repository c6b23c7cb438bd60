# Llama-13B with LoRA: Tables 1 to 3.
extends: paper
model: huggyllama/llama-13b
