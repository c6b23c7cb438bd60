import subprocess
import sys

COUNT_THREADS = """
import atexit, psutil, torch.distributed
from inerd_train.runtime import ranks

threads = psutil.Process().num_threads
ranks.join("gloo")
held = torch.distributed.group.WORLD  # As libraries do.
before = threads()
atexit.register(lambda: print(f"[{during - before > 0} {threads() - before}]", flush=True))
assert ranks.gather(ranks.rank()) == [0, 1] and ranks.total(2) == [4]
during = threads()
"""


def test_the_threads_that_carry_messages_end_before_python_does(tmp_path, free_port):
    (tmp_path / "job.py").write_text(COUNT_THREADS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port}"]
    run = subprocess.run([*launcher, tmp_path / "job.py"], stdout=subprocess.PIPE, text=True, check=True, timeout=300)
    assert run.stdout.count("[True 0]") == 2
