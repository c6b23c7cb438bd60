"""Real ranks in processes of their own, forked from a server that has done the imports once."""

import multiprocessing
import os
import signal
import sys
from importlib import import_module
from multiprocessing.connection import wait
from typing import NamedTuple
from unittest.mock import patch

from commands import unused_port

from inerd_train.cli import main

PRELOADED = ["inerd_train.training.trainer", "datasets", "seqeval.metrics", "transformers.models.gpt2.modeling_gpt2"]
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(PRELOADED)


class Fault(NamedTuple):
    """Sends a rank a signal when it makes its nth call of a function."""

    function: str
    call: int
    signal: int = signal.SIGKILL
    rank: int = 0

    def arm(self):
        module, _, name = self.function.partition(":")
        owner = import_module(module)
        *path, attribute = name.split(".")
        for part in path:
            owner = getattr(owner, part)
        original, calls = getattr(owner, attribute), []

        def counting(*arguments, **options):
            calls.append(None)
            if len(calls) == self.call:
                os.kill(os.getpid(), self.signal)
            return original(*arguments, **options)

        patch.object(owner, attribute, counting).start()


def _rank(arguments, environment, fault, log, before):
    os.environ.update(environment)
    sys.stdout = sys.stderr = log.open("a", buffering=1)
    if fault and fault.rank == int(environment["RANK"]):
        fault.arm()
    if before:
        before()
    main(arguments)


def launch(arguments, log, ranks=1, fault=None, before=None, seconds=240):
    """The exit code of each rank. No launcher kills the survivors: they must end by themselves."""
    log.write_text("")
    shared = os.environ | {"WORLD_SIZE": str(ranks), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(unused_port())}
    processes = [
        PROCESSES.Process(
            target=_rank, args=(arguments, shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}, fault, log, before)
        )
        for rank in range(ranks)
    ]
    for process in processes:
        process.start()
    try:
        for process in processes:
            assert wait([process.sentinel], seconds), f"a rank hangs\n{log.read_text()}"
            process.join()
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()
