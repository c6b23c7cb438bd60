# The paper's format and hyperparameters, for any --model. LoRA above 3B parameters is the commands' own default.
order: type-first
type-list: false
loss: full
batch-size: 16
learning-rate: 1e-5
weight-decay: 0.01
dropout: true
lora-rank: 8
lora-alpha: 32
lora-dropout: 0.1

coarse-tune:
  epochs: 15
  validation-decoding: free

finetune:
  epochs: 5  # The paper gives no number.

study:
  sbatch:
    coarse-tune: {nodes: 1}  # Sixteen sentences a step have no use for a second node.
