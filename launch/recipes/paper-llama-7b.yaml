# Llama-7B with LoRA: Tables 1 to 3, and the ablation of Table 4.
extends: paper
model: huggyllama/llama-7b

study:
  ablation: [conll2003, conllpp]
