"""Process-wide settings for running a model on a CPU."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for mallopt's settings.


def bound_kernel_caches() -> None:
    """oneDNN keeps a kernel for every length of row that it has seen, which comes to some 500 MB."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")


def keep_freed_memory() -> None:
    """glibc hands a training step's activations back to the system, and the next step pays to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, -1)
        mallopt(_MMAP_THRESHOLD, 2**28)
