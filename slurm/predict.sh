#!/usr/bin/env bash
# Runs `inerd predict`, with the documents spread over all GPUs. Out of time, it requeues and goes on in --output.
#
#     sbatch --nodes=4 slurm/predict.sh --model runs/wnut17 documents.jsonl --output entities.jsonl
#
#SBATCH --job-name=predict
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --mincpus=16
#SBATCH --mem=128G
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

run_on_all_gpus predict "$@"
