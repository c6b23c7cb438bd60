# Llama-7B on the biomedical corpora: the lower half of Table 1.
extends: [paper-llama-7b, biomedical]

study:
  stages: [coarse-tune]
  ablation: []
