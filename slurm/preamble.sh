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

# Sets `recipe` to the flags for recipe $1, unless the other arguments name a model or a recipe.
default_recipe() {
  local argument
  recipe=(--recipe "$1")
  for argument in "${@:2}"; do
    case $argument in --model | --model=* | --recipe | --recipe=*) recipe=() ;; esac
  done
}

run_with_default_recipe() {
  default_recipe "$1" "${@:3}"
  run_on_all_gpus "$2" ${recipe[@]+"${recipe[@]}"} "${@:3}"
}

# Prints the sum and the least of Slurm's counts for each node, which it writes as 16(x2),8.
sum_and_least() {
  awk -F'[(x)]' -v RS=, '{ sum += $1 * ($3 ? $3 : 1); if (NR == 1 || $1 + 0 < least) least = $1 + 0 }
    END { print sum, least }' <<<"$1"
}

# Runs `inerd "$@"` on every GPU of the job, or on as many tasks as sbatch was asked for.
run_on_all_gpus() {
  local nodes=$SLURM_JOB_NUM_NODES tasks tasks_per_node cpus job granted
  # A job inherits the SLURM_* variables of an interactive job that it was submitted from. Only its record is sure.
  granted=$(scontrol show job --oneliner "$SLURM_JOB_ID")
  read -r tasks _ < <(sum_and_least "$SLURM_TASKS_PER_NODE")
  if [[ $tasks != "${SLURM_NTASKS:-}" || $granted != *" NumTasks=$tasks "* ]]; then
    tasks=$((nodes * ${SLURM_GPUS_ON_NODE:-1}))
  fi
  tasks_per_node=$(((tasks + nodes - 1) / nodes))
  read -r _ cpus < <(sum_and_least "$SLURM_JOB_CPUS_PER_NODE")
  cpus=$((cpus > tasks_per_node ? cpus / tasks_per_node : 1))
  [[ $granted == *" MinMemoryCPU="* ]] || unset SLURM_MEM_PER_CPU
  [[ $granted == *" MinMemoryNode="* ]] || unset SLURM_MEM_PER_NODE
  [[ $granted == *" MemPerTres="* ]] || unset SLURM_MEM_PER_GPU
  # srun would read these as options. Without them, each task sees all the job's GPUs on its node, as NCCL needs.
  unset SLURM_{NTASKS,NPROCS,NTASKS_PER_NODE,NTASKS_PER_GPU,CPUS_PER_TASK,CPUS_PER_GPU,TRES_PER_TASK,DISTRIBUTION} \
    SLURM_{GRES,GPUS,GPUS_PER_NODE,GPUS_PER_TASK,GPU_BIND,TRES_BIND} "${!SLURM_CPU_BIND@}" RANK WORLD_SIZE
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
