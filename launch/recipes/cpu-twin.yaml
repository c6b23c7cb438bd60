# The paper's study in small, for a CPU: every kind of run and all four tables. Its scores mean little.
extends: paper
model: distilbert/distilgpt2
learning-rate: 2e-4
max-train-sentences: 64
max-eval-sentences: 24
epochs: 1

study:
  parts: [paper-llama-7b, paper-gpt2-xl-bio]
  sbatch:
    coarse-tune: &cpu {gpus-per-node: 0, mincpus: 4, mem: 8G}
    evaluate: *cpu
    finetune: *cpu
