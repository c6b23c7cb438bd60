# shellcheck shell=bash
# All that belongs to your cluster. Edit it, then `source slurm/site.sh` in each shell from which you submit:
# sbatch reads the SBATCH_* variables when it is called, and hands the whole environment on to the job.

# Who pays, and where GPU jobs run. These win over the scripts' #SBATCH lines, and sbatch's flags win over both.
# export SBATCH_ACCOUNT=my-project
# export SBATCH_PARTITION=gpu
# export SBATCH_CONSTRAINT=a100
# export SBATCH_TIMELIMIT=04:00:00  # if your site allows less than 12 hours; training then requeues more often

# Where the report of `inerd submit` runs, if the GPU partition refuses jobs without a GPU.
# export INERD_CPU_PARTITION=cpu

# Models, corpora and tokenised data: a folder with room, which login and compute nodes both see.
# export HF_HOME=/scratch/$USER/huggingface
# export INERD_DATA_DIR=/scratch/$USER/corpora  # only for corpora that you already have on disk

# The software. Jobs use $INERD_PYTHON, else the .venv beside this folder, else the python on the PATH.
# module load python  # if .venv was made with it; no CUDA module is needed
# export INERD_PYTHON=/path/to/bin/python

# The network between the nodes, if NCCL picks the wrong one.
# export NCCL_SOCKET_IFNAME=ib0 GLOO_SOCKET_IFNAME=ib0
