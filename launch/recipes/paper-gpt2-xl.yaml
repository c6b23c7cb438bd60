# GPT2-XL (1.5B), all weights trained: Tables 1 to 3.
extends: paper
model: openai-community/gpt2-xl
