# Every figure of the paper's four tables, in one report.
study:
  parts:
    - paper-gpt2-xl
    - paper-redpajama-3b
    - paper-falcon-7b
    - paper-llama-7b
    - paper-llama-13b
    - paper-gpt2-xl-bio
    - paper-biomedlm
    - paper-llama-7b-bio
