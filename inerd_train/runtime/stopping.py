"""Signals that stop a job, and the requeue protocol. A signal sets a flag, which the ranks agree on between steps."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError

_MARKER = "INERD_REQUEUE_MARKER"
_INTERRUPTS = (signal.SIGTERM, signal.SIGINT)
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
        request_requeue()
        sys.exit(0)


def can_requeue() -> bool:
    """Whether the job runs under slurm/preamble.sh, which requeues it if it leaves the marker file."""
    return bool(os.environ.get(_MARKER))


def request_requeue() -> None:
    """An exit code would not do: srun reports the ranks that it kills after the first one's exit."""
    if can_requeue() and ranks.is_main():
        Path(os.environ[_MARKER]).touch()


def hold_warning() -> None:
    """Send Slurm's warning again until the command listens for it. One that never does uses the time to finish."""

    def repeat(number: int, frame: FrameType | None) -> None:
        timer = threading.Timer(0.5, os.kill, (os.getpid(), number))
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGUSR1, repeat)


def _note(number: int, frame: FrameType | None) -> None:
    _received.append(number)


def _handlers(*numbers: int) -> dict[int, Any]:
    """Those that can be set and put back: none outside the main thread, and none that was installed from C."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)


def listen_for_warning() -> None:
    """Note Slurm's warning from now on. It would kill a process that is still loading."""
    _install(dict.fromkeys(_handlers(signal.SIGUSR1), _note))


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """While there is work to lose, SIGTERM and Ctrl-C wait for a checkpoint too."""
    earlier = _handlers(*_INTERRUPTS)
    _install(dict.fromkeys(earlier, _note))
    try:
        yield
    finally:
        if not _received:  # Launchers send a second signal, which must not cut the shutdown short.
            _install(earlier)


@contextmanager
def borrowed_signals() -> Iterator[None]:
    """For a run inside another program, which gets its handlers back, and then each interrupt that had to wait."""
    earlier, stopped_by = _handlers(*_INTERRUPTS, signal.SIGUSR1), None
    try:
        yield
    except Stopped as stop:
        stopped_by = stop.signal
    finally:
        _install(earlier)
        waiting = {*_received, stopped_by}
        _received.clear()
        if stopped_by:
            ranks.say(f"Stopped by {stopped_by.name}. The same call resumes.")
        for number in _INTERRUPTS:
            if number in waiting:
                signal.raise_signal(number)
    if stopped_by == signal.SIGUSR1:
        request_requeue()
    if stopped_by:
        raise InerdError(f"The run was stopped by {stopped_by.name}. The same call resumes it.")


def requested() -> bool:
    """Whether this rank has had a signal."""
    return bool(_received)


def agreed_signals() -> list[int]:
    """The signals that any rank has had since the last call. All ranks must call this."""
    if not ranks.total(requested())[0]:
        return []
    signals = [number for numbers in ranks.gather(list(_received)) for number in numbers]
    _received.clear()
    return signals


def stop_if_requested() -> None:
    """Raise `Stopped` on all ranks if any has had a signal. All ranks must call this."""
    if signals := agreed_signals():
        raise Stopped(signals)
