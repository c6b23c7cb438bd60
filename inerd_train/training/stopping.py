"""Signals that ask a job to stop. They set a flag, which the ranks agree on between steps."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import NoReturn

from inerd_train import ranks

_received: list[int] = []


class Stopped(Exception):
    """Raised on all ranks at once, when all that a resume needs is on disk."""

    def __init__(self, signals: list[int]) -> None:
        # Slurm's warning may be followed by a cancellation, and then the job must not come back.
        self.signal = signal.Signals(next((number for number in signals if number != signal.SIGUSR1), signal.SIGUSR1))
        super().__init__(f"stopped by {self.signal.name}")

    def exit(self) -> NoReturn:
        ranks.say(f"Stopped by {self.signal.name}. The same command resumes.")
        if self.signal != signal.SIGUSR1:
            sys.exit(128 + self.signal)
        # An exit code would not do: srun reports the ranks that it kills after the first one's exit.
        if ranks.is_main() and (marker := os.environ.get("INERD_REQUEUE_MARKER")):
            Path(marker).touch()
        sys.exit(0)


def _note(number: int, frame: FrameType | None) -> None:
    _received.append(number)


def listen_for_warning() -> None:
    """From the start, because Slurm's warning would kill a process that is still loading."""
    signal.signal(signal.SIGUSR1, _note)


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """While there is work to lose, SIGTERM and Ctrl-C wait for a checkpoint too."""
    earlier = {number: signal.signal(number, _note) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        if not _received:  # Launchers send a second signal, which must not cut the shutdown short.
            for number, handler in earlier.items():
                signal.signal(number, handler)


def requested() -> bool:
    """On this rank."""
    return bool(_received)


def stop_if_requested() -> None:
    """All ranks must call this. It raises on all if any had a signal."""
    if ranks.total(requested())[0]:
        signals = [number for numbers in ranks.gather(list(_received)) for number in numbers]
        _received.clear()
        raise Stopped(signals)
