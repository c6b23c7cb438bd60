#!/usr/bin/env bash
# Runs `inerd evaluate` once for each corpus of --dataset (by default all eight): array task N takes the Nth.
# With several corpora, each gets a folder of its own under --output-dir. Tasks without a corpus end at once.
#
#     sbatch slurm/evaluate.sh --model runs/coarse --output-dir runs/scores
#     sbatch --array= slurm/evaluate.sh --model runs/coarse --dataset all    # no array: one job scores them all
#
#SBATCH --job-name=evaluate
#SBATCH --array=0-7
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --mincpus=4
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --export=ALL
#SBATCH --output=slurm-%x-%j.out
#SBATCH --open-mode=append

# $0 is Slurm's copy of this file. The queue has the original's path, followed by the arguments.
read -r submitted < <(squeue --noheader --states=all --format=%o --jobs="$SLURM_JOB_ID")
# shellcheck source=slurm/preamble.sh
source "$(dirname "${submitted%%.sh *}")/preamble.sh" || exit

run_on_all_gpus evaluate "$@"
