# GPT2-XL on the biomedical corpora: the lower half of Table 1.
extends: [paper-gpt2-xl, biomedical]

study:
  stages: [coarse-tune]
