# The model inside the package. All its data allows commercial use. docs/ready.md says how it is packed.
model: HuggingFaceTB/SmolLM2-135M
dataset: [wnut17, fewnerd, ncbi_disease, jnlpba, assorted]
lora: true
lora-rank: 12  # The most that stays well under 10 MB.
lora-alpha: 24
learning-rate: 1e-3
corpus-sentences: [wnut17=1200, fewnerd=7500, ncbi_disease=800, jnlpba=700, assorted=3000]
long-list-share: 0.1  # It is for any type, not for Few-NERD's own list.
split: validation
max-eval-sentences: 100

study:
  stages: [coarse-tune]
