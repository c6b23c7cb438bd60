"""The device that this rank computes on. No other module names CUDA, so tests can put a stand-in here.

torch is imported on first use, because most refusals should not wait for it.
"""

import os
import re
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inerd_train.runtime import host, ranks
from inerd_train.runtime.errors import InerdError

if TYPE_CHECKING:
    import torch

GPU = "cuda"
DRIVER = Path("/proc/driver/nvidia/version")
# The makers' dense bf16 TFLOP/s, by the GPU's name. The first match counts.
BF16_PEAKS = {"A100|A800": 312, "H100 PCIe": 756, "H[12]00 NVL": 835, "H100|H200|H800": 989, "L40S": 362, "B200": 2250}

_USE_CPU = "To run on the CPU all the same, set INERD_DEVICE=cpu."


def _gpus() -> Any:
    import torch

    return torch.get_device_module(GPU)


def _choice() -> str:
    if (choice := os.environ.get("INERD_DEVICE", "")) not in ("", "cpu", "cuda"):
        raise InerdError(f"INERD_DEVICE is {choice!r}. Set it to cpu or cuda, or unset it.")
    return choice


def _was_granted_gpu() -> bool:
    by_slurm = any(os.environ.get(name) for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS"))
    # The deepspeed launcher sets this variable on any machine, so it counts only beside a driver.
    by_others = DRIVER.exists() and os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    return _choice() == "cuda" or by_slurm or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0" or by_others


def may_have_gpu() -> bool:
    """False where there is certainly none. It does not import torch."""
    return _choice() != "cpu" and (_was_granted_gpu() or DRIVER.exists() or Path("/dev/dxg").exists())  # That is WSL's.


def gpu_count() -> int:
    """The visible GPUs. Counting them leaves the process free to fork."""
    return 0 if _choice() == "cpu" else _gpus().device_count()


@cache
def current() -> "torch.device":
    """Decided once, by running a kernel. `is_available` changes its answer when DeepSpeed is imported."""
    import torch

    if not (count := gpu_count()) and (_choice() == "cpu" or not _was_granted_gpu()):
        return torch.device("cpu")
    # A task that Slurm has bound to one GPU sees only that one, whatever its local rank.
    device = torch.device(GPU, ranks.local_rank() % max(count, 1))
    try:
        torch.ones(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        cause = f"torch {torch.__version__} cannot use the GPU: {str(error).strip().splitlines()[0].rstrip('.')}."
        if _was_granted_gpu():
            raise InerdError(f"This job was given a GPU, but {cause} {_remedy(error)} {_USE_CPU}") from error
        ranks.say(f"Running on the CPU, because {cause} {_remedy(error)}")
        return torch.device("cpu")
    return device


def _remedy(error: Exception) -> str:
    import torch

    if torch.version.cuda is None:
        return "This is a CPU build of torch: install a CUDA build of the same version."
    if re.search("out of memory|busy", str(error)):
        return "Another process holds it: end that process, or use another node."
    if not DRIVER.exists():
        return "No NVIDIA driver is visible: in a container, pass --nv (Apptainer) or --gpus all (Docker)."
    wheel = f"torch=={torch.__version__.partition('+')[0]} --index-url https://download.pytorch.org/whl/cu126"
    return (
        f"This build is for CUDA {torch.version.cuda}, and the driver is {_driver_version()}. CUDA 13 needs driver 580 "
        f"and a GPU newer than the V100. For older ones: pip install --force-reinstall {wheel}."
    )


def _driver_version() -> str:
    found = DRIVER.exists() and re.search(r"\d{3}\.[\d.]+", DRIVER.read_text())
    return found[0] if found else "unknown"


def is_gpu(device: "torch.device | None" = None) -> bool:
    return (device or current()).type == GPU


def describe() -> str:
    import torch

    if not is_gpu():
        return f"CPU, {torch.get_num_threads()} thread(s), torch {torch.__version__}"
    return f"{_gpus().get_device_name(current())}, driver {_driver_version()}, torch {torch.__version__}"


def join_ranks() -> None:
    """Start the process group, and have DeepSpeed choose this device too."""
    import torch

    # Rows change length in every pass, which would otherwise fragment a GPU's memory.
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    os.environ["DS_ACCELERATOR"] = "cuda" if is_gpu() else "cpu"
    os.environ["LOCAL_RANK"] = str(current().index if is_gpu() else ranks.local_rank())  # DeepSpeed knows no Slurm.
    if is_gpu():
        _gpus().set_device(current())
    if "OMP_NUM_THREADS" not in os.environ and not torch.distributed.is_initialized():
        # The deepspeed launcher would let each rank take every core.
        torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ.get("LOCAL_SIZE", 1))))
    ranks.join("cpu:gloo,cuda:nccl" if is_gpu() else "gloo")


@contextmanager
def borrowed() -> Iterator[None]:
    """For a run inside another program, which keeps its random numbers, its gradient mode and its environment."""
    import torch

    # With LOCAL_RANK set, other trainers take the process for a rank of a distributed job.
    before = {name: os.environ.get(name) for name in ("LOCAL_RANK", "DS_ACCELERATOR")}
    try:
        with torch.random.fork_rng([current().index] if is_gpu() else []), torch.inference_mode(False):
            yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def set_up_for_training() -> None:
    """All ranks must call this."""
    import torch

    if not is_gpu():
        return
    # cuBLAS may split a long sum, such as an adapter's gradient over a row, and add the parts in bf16.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    gpus = ranks.gather(str(_gpus().get_device_properties(current()).uuid))
    if len(set(gpus)) < len(gpus):
        raise InerdError(f"{len(gpus)} ranks share {len(set(gpus))} GPU(s), which NCCL refuses. Start one for each.")


def attention_kernels(device: "torch.device") -> AbstractContextManager[Any]:
    """On an H100, torch prefers cuDNN's attention, which takes a second to plan each new shape. Ours keep changing."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    return sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if is_gpu(device) else nullcontext()


def has_bf16(device: "torch.device") -> bool:
    """Emulated, bf16 is many times slower than float32."""
    import torch

    if is_gpu(device):
        return _gpus().get_device_properties(device).major >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def clock() -> float:
    """Seconds, read when the device has done all that it was given."""
    if is_gpu():
        _gpus().synchronize(current())
    return time.perf_counter()


@cache
def peak_flops(dtype: "torch.dtype") -> float:
    """The maker's figure for a known GPU, or else the rate of a large matrix product."""
    import torch

    name = _gpus().get_device_name(current()) if is_gpu() and dtype == torch.bfloat16 else ""
    if known := next((peak for pattern, peak in BF16_PEAKS.items() if re.search(rf"\bG?({pattern})", name)), None):
        return known * 1e12
    size = 4096 if is_gpu() and _gpus().mem_get_info(current())[0] > 2**30 else 1024
    matrix = torch.full((size, size), 0.01, dtype=dtype, device=current())
    times: list[float] = []
    while len(times) < 2 or (len(times) < 8 and sum(times) < 0.1):
        began = clock()
        torch.mm(matrix, matrix.T)
        times.append(clock() - began)
    return 2 * size**3 / min(times)


def total_bytes() -> int:
    return _gpus().get_device_properties(current()).total_memory


def free_bytes(device: "torch.device") -> int:
    """What this process can still allocate on a GPU. Other processes may hold some of it."""
    gpus = _gpus()
    return gpus.mem_get_info(device)[0] + gpus.memory_reserved(device) - gpus.memory_allocated(device)


def peak_bytes() -> int:
    """The most that this process has held: in torch's allocator on a GPU, or resident on a CPU."""
    if is_gpu():
        return _gpus().max_memory_reserved(current())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def release_memory() -> None:
    import gc

    gc.collect()
    if is_gpu():
        _gpus().empty_cache()
    else:
        host.keep_freed_memory(False)
