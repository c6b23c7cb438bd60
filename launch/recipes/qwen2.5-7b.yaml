# The recommended 7B study, and what a bare `sbatch slurm/coarse_tune.sh` trains: ungated, in the default format.
model: Qwen/Qwen2.5-7B
lora: true

# A sentence with its answer is about 50 tokens, so each GPU gets about 3,200 tokens a step.
coarse-tune:
  batch-size: 512  # on the script's 8 GPUs
  learning-rate: 4e-4
  epochs: 2

finetune:
  batch-size: 64  # on one GPU
  learning-rate: 2e-4
