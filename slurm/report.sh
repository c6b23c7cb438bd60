#!/usr/bin/env bash
# Runs `inerd report`, without a GPU. It is the last job of `inerd submit`.
#
#     sbatch slurm/report.sh runs/paper-study --output-dir runs/paper-study/report
#
#SBATCH --job-name=report
#SBATCH --nodes=1
#SBATCH --mem=16G
#SBATCH --time=01:00:00
#SBATCH --export=ALL
#SBATCH --output=slurm-%x-%j.out

# $0 is Slurm's copy of this file. The queue has the original's path, followed by the arguments.
read -r submitted < <(squeue --noheader --states=all --format=%o --jobs="$SLURM_JOB_ID")
# shellcheck source=slurm/preamble.sh
source "$(dirname "${submitted%%.sh *}")/preamble.sh" || exit

"$python" -m inerd_train report "$@"
