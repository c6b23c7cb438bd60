# RedPajama (2.8B), all weights trained: Tables 1 to 3.
extends: paper
model: togethercomputer/RedPajama-INCITE-Base-3B-v1

study:
  sbatch:
    finetune: {gpus-per-node: 2}  # Weights and optimizer state exceed one 40 GB GPU.
