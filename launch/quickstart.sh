#!/usr/bin/env bash
# Fine-tunes a small model on the embedded corpus, scores it on held-out sentences, and tags some new text.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/setup.sh
export PATH=$PWD/.venv/bin:$PATH
export WANDB_MODE=${WANDB_MODE:-offline}

deepspeed --num_accelerators 1 --log_level warning inerd_train/finetune.py \
  --dataset sample --model HuggingFaceTB/SmolLM2-135M --epochs 2 --output-dir runs/quickstart

python - <<'PYTHON'
from inerd_train import Tagger

texts = [
    "Ada Lovelace left London to join Siemens in Munich.",
    "Paris Hilton bought a Kindle in Paris, says Reuters.",
]
for text, entities in zip(texts, Tagger.from_pretrained("runs/quickstart").tag(texts)):
    print(f"\n{text}")
    for entity in entities:
        print(f"  {entity.start:3}-{entity.end:<3} {entity.type:5} {entity.score:.2f}  {entity.text}")
PYTHON
