#!/usr/bin/env bash
# Runs `inerd finetune` once for each corpus of --dataset (by default all eight): array task N takes the Nth.
# With several corpora, each gets a folder of its own under --output-dir. Tasks without a corpus end at once.
#
#     sbatch slurm/finetune.sh --recipe qwen2.5-7b --model runs/coarse --output-dir runs/fine
#     sbatch --array=0 slurm/finetune.sh --model runs/coarse --dataset my-data/
#
#SBATCH --job-name=finetune
#SBATCH --array=0-7
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --mincpus=4
#SBATCH --mem=64G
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

run_with_default_recipe qwen2.5-7b finetune "$@"
