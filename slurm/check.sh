#!/usr/bin/env bash
# Tries what coarse_tune.sh would run, on the same nodes and for a few minutes, and says what all of it will cost.
# It takes the same arguments. With `finetune` before them, it checks that command.
#
#     sbatch slurm/check.sh
#     sbatch --nodes=4 slurm/check.sh --recipe qwen2.5-14b-full --output-dir runs/14b
#     sbatch --nodes=1 --gpus-per-node=1 slurm/check.sh finetune --model runs/coarse --dataset wnut17
#
#SBATCH --job-name=check
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --mincpus=16
#SBATCH --mem=200G
#SBATCH --time=00:30:00
#SBATCH --export=ALL
#SBATCH --output=slurm-%x-%j.out
#SBATCH --open-mode=append

# $0 is Slurm's copy of this file. The queue has the original's path, followed by the arguments.
read -r submitted < <(squeue --noheader --states=all --format=%o --jobs="$SLURM_JOB_ID")
# shellcheck source=slurm/preamble.sh
source "$(dirname "${submitted%%.sh *}")/preamble.sh" || exit

command=coarse-tune
case ${1:-} in coarse-tune | finetune) command=$1 && shift ;; esac
default_recipe qwen2.5-7b "$@"
run_on_all_gpus check "$command" ${recipe[@]+"${recipe[@]}"} "$@"
