# BioMedLM (2.7B) on the biomedical corpora, all weights trained: Tables 1 to 3.
extends: [paper, biomedical]
model: stanford-crfm/BioMedLM

study:
  sbatch:
    finetune: {gpus-per-node: 2}  # Weights and optimizer state exceed one 40 GB GPU.
