"""The machine's RAM: how much of it this job may use, and process-wide settings that save some."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for mallopt's settings.
RARE_COLLECTIONS = 200_000


def ram_bytes() -> int:
    """For all of the job's ranks on this machine: the least of what is installed, granted and enforced."""
    import psutil

    per_node, per_cpu, cpus, per_gpu, gpus = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE", "MEM_PER_GPU", "GPUS_ON_NODE")
    )
    granted = [mebibytes * 2**20 for mebibytes in (per_node, per_cpu * cpus, per_gpu * gpus) if mebibytes]
    return min([psutil.virtual_memory().total, *granted, *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """A limit may be set on any group above the process's own, in either version of cgroups."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                file = CGROUP_ROOT / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
                if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdecimal():
                    yield int(limit)


def bound_kernel_caches() -> None:
    """oneDNN keeps a kernel for every length of row that it has seen, which comes to some 500 MB."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")


def keep_freed_memory(keep: bool) -> None:
    """glibc hands a training step's activations back to the system, and the next step pays to fault them in.

    Keeping them must end with training: loading a model would leave holes in the heap as large as the model.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, -1 if keep else 2**27)
        libc.mallopt(_MMAP_THRESHOLD, 2**28 if keep else 2**24)
        libc.malloc_trim(0)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Tagging makes millions of small lists and no cycles, and each full collection walks all of torch's objects."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], RARE_COLLECTIONS) if before[0] else 0)
    try:
        yield
    finally:
        if before[0] != RARE_COLLECTIONS:  # Or another thread set it, and restores it.
            gc.set_threshold(*before)
