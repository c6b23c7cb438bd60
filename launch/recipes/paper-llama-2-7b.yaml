# Llama-2-7B with LoRA, which the paper names but gives no figure for. Gated: ask for access on its Hub page.
extends: paper
model: meta-llama/Llama-2-7b-hf
