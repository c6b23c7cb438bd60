# The 7B study with all weights trained, sharded with ZeRO-3.
extends: qwen2.5-7b
lora: false

coarse-tune:
  learning-rate: 2e-5

finetune:
  learning-rate: 1e-5

study:
  sbatch:
    finetune: {nodes: 2, gpus-per-node: 4, mincpus: 16, mem: 200G}
