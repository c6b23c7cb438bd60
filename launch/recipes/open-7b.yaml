# A 7B model for any type by name, scored on the zero-shot sets. Pile-NER and FiNER-ORD make it non-commercial.
extends: qwen2.5-7b

coarse-tune:
  dataset: [all, nuner, pile_ner, assorted]
  epochs: 1
  eval-steps: 500
  max-eval-sentences: 1000

evaluate:
  dataset: [zero-shot]

study:
  stages: [coarse-tune, evaluate]
