"""Drives the cluster of with_slurm.sh from a test. Its commands exist only in its namespaces, so a relay runs them."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

RELAY = """
import json, subprocess, sys
print("up", flush=True)
for line in sys.stdin:
    command, folder = json.loads(line)
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""
WITH_SLURM = Path(__file__).with_name("with_slurm.sh")
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT"}


class Cluster:
    def __init__(self, relay, folder):
        self.relay, self.folder = relay, folder

    def attempt(self, *command):
        """The command's status, output and errors."""
        print(json.dumps([[*map(str, command)], str(self.folder)]), file=self.relay.stdin, flush=True)
        return json.loads(self.relay.stdout.readline())

    def run(self, *command):
        status, output, errors = self.attempt(*command)
        assert status == 0, output + errors
        return output.strip()

    def sbatch(self, *arguments):
        return self.run("sbatch", "--parsable", *arguments)

    def states(self):
        """By job id, such as "3" or "4_0"."""
        return dict(map(str.split, self.run("squeue", "-h", "--states=all", "--array", "-o", "%i %T").splitlines()))

    def logs(self):
        return "\n".join(f"== {path}\n{path.read_text()}" for path in sorted(self.folder.rglob("*.out")))

    def wait_for(self, condition, seconds=900):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"{self.states()}\n{self.logs()}"
            time.sleep(0.3)

    def finish(self):
        """Wait until every job has ended, and return their states."""
        self.wait_for(lambda: set(self.states().values()) <= ENDED)
        return self.states()


@contextmanager
def slurm_cluster(folder):
    """A new cluster, whose commands run in `folder`. Skips the test where Slurm cannot run."""
    environment = os.environ | {"INERD_PYTHON": sys.executable, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([WITH_SLURM, sys.executable, "-c", RELAY], env=environment, text=True, **pipes) as relay:
        if not relay.stdout.readline():
            reason = relay.stderr.read().strip()
            (pytest.skip if relay.wait() == 77 else pytest.fail)(reason)
        yield Cluster(relay, folder)
