# shellcheck shell=bash
# Shared by the job scripts: finds Python, starts one task per GPU and requeues a job that ran out of time.
set -euo pipefail

# Slurm's warning is meant for the tasks.
trap '' USR1

venv=$(dirname "${BASH_SOURCE[0]}")/../.venv
if [[ -z ${INERD_PYTHON:-} && -x $venv/bin/python ]]; then
  INERD_PYTHON=$venv/bin/python
fi
python=$(command -v "${INERD_PYTHON:-python}") || {
  echo "error: ${INERD_PYTHON:-python} was not found. Run launch/setup.sh, or set INERD_PYTHON in slurm/site.sh." >&2
  exit 1
}
PATH=$(dirname "$python"):$PATH # DeepSpeed looks for ninja there
export PATH PYTHONUNBUFFERED=1

# Like run_on_all_gpus, with a recipe for arguments that name neither a model nor a recipe.
run_with_default_recipe() {
  local recipe=(--recipe "$1") command=$2 argument
  shift 2
  for argument; do
    case $argument in --model | --model=* | --recipe | --recipe=*) recipe=() ;; esac
  done
  run_on_all_gpus "$command" ${recipe[@]+"${recipe[@]}"} "$@"
}

# Runs `inerd "$@"` on every GPU of the job, or on as many tasks as sbatch was asked for.
run_on_all_gpus() {
  local nodes=$SLURM_JOB_NUM_NODES tasks tasks_per_node cpus job
  tasks=${SLURM_NTASKS:-$((nodes * ${SLURM_GPUS_ON_NODE:-1}))}
  tasks_per_node=$(((tasks + nodes - 1) / nodes))
  cpus=${SLURM_CPUS_PER_TASK:-$((SLURM_CPUS_ON_NODE > tasks_per_node ? SLURM_CPUS_ON_NODE / tasks_per_node : 1))}
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$cpus}
  # A file says that the tasks stopped to go on later. An exit code cannot: srun would take it for a failure.
  export INERD_REQUEUE_MARKER=$PWD/.requeue-$SLURM_JOB_ID
  rm -f "$INERD_REQUEUE_MARKER"

  echo "$(date '+%F %T') job $SLURM_JOB_ID, start $((${SLURM_RESTART_COUNT:-0} + 1)): $tasks task(s) on $SLURM_JOB_NODELIST"
  # The warning must not kill a Python that is still starting.
  srun --ntasks="$tasks" --ntasks-per-node="$tasks_per_node" --cpus-per-task="$cpus" --kill-on-bad-exit=1 \
    bash -c 'trap "" USR1; exec "$@"' task "$python" -m inerd_train.study.task "$@"

  if [[ -e $INERD_REQUEUE_MARKER ]]; then
    rm "$INERD_REQUEUE_MARKER"
    if ((${SLURM_RESTART_COUNT:-0} >= 50)); then
      echo "error: the job has run out of time 50 times. Its work is saved: submit it with a longer --time." >&2
      exit 1
    fi
    # The last task of an array has the array's own id, which would requeue all its tasks.
    job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
    echo "Requeueing job $job."
    scontrol requeue "$job" || {
      echo "error: Slurm did not requeue the job. Its work is saved: submit the same command again." >&2
      exit 1
    }
  fi
}
