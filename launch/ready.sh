#!/usr/bin/env bash
# Makes the model inside the package: trains it, scores it on corpora that it has not seen, and copies it in.
# Arguments go to `inerd coarse-tune`. About 40 minutes on one core with bf16.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/setup.sh
export PATH=$PWD/.venv/bin:$PATH
run=runs/ready target=inerd_train/models/ready

inerd coarse-tune --recipe ready --output-dir $run "$@"
inerd evaluate --model $run --dataset zero-shot conll2003 --output-dir $run-unseen

# The tokenizer is the base model's.
mkdir -p $target
cp $run/model/{*.safetensors,adapter_config.json,inerd.json,README.md} $target
python - $run-unseen/metrics.json >>$target/README.md <<'PYTHON'
import json
import sys

from inerd_train.runs.scores import markdown_scores

print("\n## Scores on corpora that it was not trained on\n")
with open(sys.argv[1]) as metrics:
    print(markdown_scores(json.load(metrics)))
PYTHON
