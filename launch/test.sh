#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest. Those that need the eight corpora skip unless INERD_DATA_DIR holds them.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/setup.sh
export PATH=$PWD/.venv/bin:$PATH
exec pytest --numprocesses auto --maxprocesses 4 --dist loadfile -rs "$@"
