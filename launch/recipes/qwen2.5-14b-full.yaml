# The 13B-class study with all weights trained, sharded with ZeRO-3.
extends: qwen2.5-7b-full
model: Qwen/Qwen2.5-14B

coarse-tune:
  batch-size: 1024  # on 16 GPUs

study:
  sbatch:
    coarse-tune: {nodes: 4}
    finetune: {nodes: 4}
