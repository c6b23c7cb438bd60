# Falcon-7B with LoRA: Table 1, after which the paper drops it.
extends: paper
model: tiiuae/falcon-7b

study:
  stages: [coarse-tune]
