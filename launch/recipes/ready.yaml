# The model inside the package. All its data allows commercial use. docs/ready.md says how it is packed.
model: HuggingFaceTB/SmolLM2-135M
dataset: [wnut17, fewnerd, ncbi_disease, jnlpba, assorted]
lora: true
lora-rank: 12  # The most that stays well under 10 MB.
lora-alpha: 24
learning-rate: 1e-3
max-train-sentences: 1000
corpus-sentences: [fewnerd=9000, wnut17=1500, assorted=2000]
split: validation
max-eval-sentences: 150

study:
  stages: [coarse-tune]
