"""This process's rank under python, deepspeed, torchrun or srun, messages between ranks, and output from just one."""

import atexit
import os
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from tqdm import tqdm

from inerd_train.runtime.errors import InerdError

T = TypeVar("T")

# The longest that one rank may work alone, as when it saves a 13B model. Launchers end the job when a rank dies.
TIMEOUT = timedelta(minutes=60)
NETWORK_REMEDY = (
    "Name the interface that joins the nodes in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME (see slurm/site.sh). "
    "NCCL_DEBUG=INFO shows what NCCL tried."
)
LOG_FILE_INTERVAL = 30.0


def _place(launcher_name: str, slurm_name: str, alone: int) -> int:
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ.get(launcher_name, alone))
    # A batch script and an interactive shell have SLURM_NTASKS too, but only srun's tasks have a step size.
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        return int(os.environ[slurm_name])
    return alone


def rank() -> int:
    return _place("RANK", "SLURM_PROCID", 0)


def local_rank() -> int:
    return _place("LOCAL_RANK", "SLURM_LOCALID", 0)


def world_size() -> int:
    return _place("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", 1)


def is_main() -> bool:
    return rank() == 0


def say(message: str) -> None:
    """Tell the user, once for all ranks."""
    if is_main():
        print(message, file=sys.stderr, flush=True)


def join(backend: str) -> None:
    """Start the process group. A single process gets one too, without a port, because DeepSpeed needs it."""
    import torch.distributed as dist

    if dist.is_initialized():
        return
    if world_size() == 1:
        return dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    if "MASTER_ADDR" not in os.environ:
        os.environ["MASTER_ADDR"] = _first_slurm_node()
    os.environ.setdefault("MASTER_PORT", str(10000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 20000))
    try:
        dist.init_process_group(backend, rank=rank(), world_size=world_size(), timeout=TIMEOUT)
    except RuntimeError as error:
        raise InerdError(
            f"The ranks cannot connect through {os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}: "
            f"{str(error).splitlines()[0]} {NETWORK_REMEDY}"
        ) from error


def _first_slurm_node() -> str:
    import subprocess

    command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[0]


@cache
def _messages() -> Any:
    """A group that no library holds on to, so that its threads can be joined before Python shuts down.

    A Gloo thread that is still freeing the last message by then aborts the process, though the job is done.
    """
    import torch.distributed as dist

    atexit.register(_close_messages)
    return dist.new_group(backend="gloo", timeout=TIMEOUT)


def _close_messages() -> None:
    import torch.distributed as dist

    if dist.is_initialized() and _messages.cache_info().currsize:
        dist.destroy_process_group(_messages())
    _messages.cache_clear()


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if world_size() == 1:
        return [value]
    import torch.distributed as dist

    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value, _messages())
    return values


def total(*numbers: float) -> list[float]:
    """Each number, summed over the ranks."""
    if world_size() == 1:
        return list(numbers)
    import torch
    import torch.distributed as dist

    sums = torch.tensor(numbers, dtype=torch.float64)
    dist.all_reduce(sums, group=_messages())
    return sums.tolist()


def together(work: Callable[[], T]) -> list[T]:
    """Run `work` on each rank and gather the results. If it fails on one, all raise, so that none is left waiting."""
    outcome: T | InerdError | OSError
    try:
        outcome = work()
    except (InerdError, OSError) as error:
        outcome = error
    results: list[T] = []
    for result in gather(outcome):
        if isinstance(result, InerdError | OSError):
            raise result
        results.append(result)
    return results


def on_main(work: Callable[[], T]) -> T:
    """Run `work` on the main rank, and give all ranks its result or its error."""
    result: Any = together(lambda: work() if is_main() else None)[0]
    return result


def progress_bar(description: str, total: int | None, unit: str, leave: bool = True, **options: Any) -> Any:
    """On stderr of the main rank, and seldom redrawn where that is a log file. A passing bar shows only if it lasts."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=leave,
        position=None if terminal else 0,
        delay=0 if leave else 1 if terminal else LOG_FILE_INTERVAL,
        mininterval=0.2 if terminal else LOG_FILE_INTERVAL,
        maxinterval=LOG_FILE_INTERVAL,
        smoothing=0.05,
        dynamic_ncols=True,
        disable=not is_main(),
        **options,
    )
