#!/usr/bin/env bash
# Runs a command beside a private Slurm cluster of two nodes, each with four pretend GPUs, and cleans up after it.
#
#     tests/with_slurm.sh sbatch --wait --wrap 'srun hostname'
#
# It needs root on Debian, whose Slurm packages it unpacks into a cache folder; it installs nothing. It exits with
# the command's status, or with 77 and the reason where Slurm cannot run. The command has no network.
set -euo pipefail

cannot() {
  echo "Slurm cannot run here: $1" >&2
  exit 77
}

fetch_packages() {
  local work apt
  work=$(mktemp -d "$packages.XXXXXX")
  mkdir -p "$work/lists/partial" "$work/archives/partial"
  # With package lists of its own, apt works on a fresh machine and leaves the system's alone.
  apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
  if ! "${apt[@]}" update || ! "${apt[@]}" install --yes --reinstall --download-only --no-install-recommends \
    slurmctld slurmd slurm-client slurm-wlm-basic-plugins iproute2; then
    rm -rf "$work"
    echo "Slurm's packages could not be downloaded." >&2
    exit 1
  fi
  for archive in "$work"/archives/*.deb; do dpkg --extract "$archive" "$work/root"; done
  # Under the names *-wlm, the daemons ignore GPUs.
  for daemon in slurmctld slurmd slurmstepd; do
    [[ ! -e $work/root/usr/sbin/$daemon-wlm ]] || ln -sf "$daemon-wlm" "$work/root/usr/sbin/$daemon"
  done
  mv "$work/root" "$packages"
  rm -rf "$work"
}

start_cluster() {
  local libraries node
  libraries=$packages/usr/lib/$(uname -m)-linux-gnu
  export PATH=$packages/usr/bin:$packages/usr/sbin:$PATH:$packages/bin
  export LD_LIBRARY_PATH=$libraries:$libraries/slurm-wlm${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}"
  # Jobs that are granted a pretend GPU would refuse to run without it.
  export SLURM_CONF=$cluster/slurm.conf GLOO_SOCKET_IFNAME=lo INERD_DEVICE=cpu

  ip link set lo up
  ip address add 127.0.0.2/8 dev lo
  mkdir "$cluster/state"
  for gpu in 0 1 2 3; do mknod "$cluster/gpu$gpu" c 1 3; done
  echo "Name=gpu File=$cluster/gpu[0-3]" >"$cluster/gres.conf"
  # The nodes are named by address, so that ranks can reach them, and claim enough for the scripts' real headers.
  cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
MailProg=/bin/true
PluginDir=$libraries/slurm-wlm
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=3600
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool-%n
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/%n.pid
SlurmctldLogFile=$cluster/slurmctld.log
SlurmdLogFile=$cluster/%n.log
NodeName=DEFAULT CPUs=32 RealMemory=256000 Gres=gpu:4
NodeName=127.0.0.1 Port=16821
NodeName=127.0.0.2 Port=16822
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
  slurmctld
  for node in 127.0.0.1 127.0.0.2; do slurmd -N "$node" -d "$packages/usr/sbin/slurmstepd"; done
  for _ in {1..300}; do
    [[ $(sinfo --noheader --format='%D %t' 2>/dev/null) != "2 idle" ]] || return 0
    sleep 0.1
  done
  echo "The cluster did not start:" >&2
  tail "$cluster"/*.log >&2
  exit 1
}

packages=${XDG_CACHE_HOME:-$HOME/.cache}/inerd/slurm

if [[ ${1:-} == --inside ]]; then
  cluster=$2
  start_cluster
  "${@:3}"
  exit
fi

(($#)) || { echo "usage: $0 COMMAND..." >&2; exit 2; }
[[ $(uname) == Linux ]] || cannot "this is not Linux"
((EUID == 0)) || cannot "its daemons need root"
command -v apt-get >/dev/null || cannot "its packages need apt-get"
# The daemons trust whoever reaches them, so they get a network of their own. In a process namespace of their own,
# the kernel ends them and every job when the command ends.
isolated=(unshare --net --pid --fork --kill-child --mount-proc)
"${isolated[@]}" true 2>/dev/null || cannot "namespaces are not allowed"

mkdir -p "${packages%/*}"
(
  flock 9
  [[ -d $packages ]] || fetch_packages >&2
) 9>"$packages.lock"

cluster=$(mktemp -d /tmp/slurm.XXXXXX) # not TMPDIR: it holds sockets, whose paths must be short
trap 'rm -rf "$cluster"' EXIT
setpriv --pdeathsig KILL "${isolated[@]}" bash "${BASH_SOURCE[0]}" --inside "$cluster" "$@"
