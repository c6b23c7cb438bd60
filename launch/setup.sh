#!/usr/bin/env bash
# Makes .venv in the checkout, with the tested versions. It returns at once if they are there already.
set -euo pipefail
cd "$(dirname "$0")/.."

wanted=$(pwd && cat requirements.txt pyproject.toml)
if [[ -f .venv/installed && $(<.venv/installed) == "$wanted" ]]; then exit; fi

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "error: Python 3.11 or newer is needed. Name one with PYTHON=/path/to/python." >&2
  exit 1
fi
echo "Installing into $PWD/.venv. This takes a few minutes, once." >&2
[[ -x .venv/bin/pip ]] || "$python" -m venv .venv
.venv/bin/python -m pip install --quiet --requirement requirements.txt --editable ".[serve]"
echo "$wanted" >.venv/installed
