#!/usr/bin/env bash
# Coarse-tunes Qwen2.5-7B on all eight corpora, or runs `inerd coarse-tune` with the arguments given:
#
#     sbatch slurm/coarse_tune.sh
#     sbatch --nodes=4 slurm/coarse_tune.sh --recipe qwen2.5-14b-full --output-dir runs/14b
#
#SBATCH --job-name=coarse-tune
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --mincpus=16
#SBATCH --mem=200G
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --export=ALL
#SBATCH --output=slurm-%x-%j.out
#SBATCH --open-mode=append

# $0 is Slurm's copy of this file. The queue has the original's path, followed by the arguments.
read -r submitted < <(squeue --noheader --states=all --format=%o --jobs="$SLURM_JOB_ID")
# shellcheck source=slurm/preamble.sh
source "$(dirname "${submitted%%.sh *}")/preamble.sh" || exit

run_with_default_recipe qwen2.5-7b coarse-tune "$@"
