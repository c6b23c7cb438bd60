"""Clocks, peak memory and the hardware's matrix rate."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import psutil
import torch

from inerd_train.runtime import device
from inerd_train.runtime.device import clock

GIB = 2**30


def seconds(work: Callable[[], object]) -> float:
    began = clock()
    work()
    return clock() - began


@dataclass
class Peak:
    gib: float = 0.0


@contextmanager
def peak_memory() -> Iterator[Peak]:
    """What the block needs beyond what was in use: GPU memory, or else the process's resident memory."""
    gc.collect()
    peak = Peak()
    if device.is_gpu():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield peak
        peak.gib = (torch.cuda.max_memory_allocated() - before) / GIB
        return
    release_freed_memory()
    process, done = psutil.Process(), threading.Event()
    before = process.memory_info().rss

    def watch() -> None:
        while not done.wait(0.05):
            peak.gib = max(peak.gib, (process.memory_info().rss - before) / GIB)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def release_freed_memory() -> None:
    import ctypes

    getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)(0)


@cache
def matrix_rate(dtype: torch.dtype) -> float:
    """The best FLOP/s of torch's product of two large square matrices."""
    size = 8192 if device.is_gpu() else 1536
    left, right = torch.randn(2, size, size, device=device.current(), dtype=dtype)
    return 2 * size**3 / min(seconds(lambda: left @ right.T) for _ in range(12))


def table_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def table_head(*names: str) -> None:
    print()
    table_row(*names)
    table_row(*["---"] * len(names))
