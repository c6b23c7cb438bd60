"""Choosing the device, and the memory that a job may count on."""

import os
from types import SimpleNamespace

import pytest
import torch

from inerd_train.runtime import device, host, ranks
from inerd_train.runtime.errors import InerdError

GIB = 2**30
TOO_OLD = "The NVIDIA driver on your system is too old (found version 12040)."


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_", "INERD_DEVICE"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(device, "DRIVER", tmp_path / "version")
    monkeypatch.setattr(host, "OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(host, "CGROUP_ROOT", tmp_path / "groups")
    device.current.cache_clear()
    yield
    device.current.cache_clear()


@pytest.fixture
def old_driver(monkeypatch):
    """NVML counts a GPU, which a CUDA 13 build then cannot start."""

    def refuse(*arguments, **options):
        raise RuntimeError(TOO_OLD)

    device.DRIVER.write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 2024\n")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", refuse)


@pytest.mark.parametrize(
    "grant",
    ["SLURM_GPUS_ON_NODE=4", "SLURM_JOB_GPUS=0", "SLURM_STEP_GPUS=0", "CUDA_VISIBLE_DEVICES=0", "INERD_DEVICE=cuda"],
)
def test_a_job_that_was_granted_a_gpu_never_falls_back_to_the_cpu(grant, old_driver, monkeypatch):
    monkeypatch.setenv(*grant.split("="))
    with pytest.raises(InerdError, match=r"given a GPU.*too old.*driver is 550\.54\.15.*cu126.*INERD_DEVICE=cpu"):
        device.current()
    monkeypatch.setenv("INERD_DEVICE", "cpu")
    assert device.current().type == "cpu"


def test_without_a_grant_an_unusable_gpu_is_explained_and_deepspeed_takes_the_cpu_too(old_driver, monkeypatch, capsys):
    monkeypatch.setenv("DS_ACCELERATOR", "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # As it answers once DeepSpeed is imported.
    device.join_ranks()
    assert (device.current().type, os.environ["DS_ACCELERATOR"]) == ("cpu", "cpu")
    assert capsys.readouterr().err.count("Running on the CPU, because") == 1


@pytest.mark.skipif(torch.version.cuda is not None, reason="this torch has CUDA")
def test_a_cpu_build_is_named_as_the_cause_but_the_launchers_variable_alone_is_no_grant(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert device.current().type == "cpu"
    device.current.cache_clear()
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(InerdError, match="CPU build of torch"):
        device.current()


def pretend_gpu(monkeypatch, name):
    gpus = SimpleNamespace(get_device_name=lambda _: name, get_device_properties=lambda _: SimpleNamespace(uuid="one"))
    monkeypatch.setattr(device, "current", lambda: torch.device("cuda", 0))
    monkeypatch.setattr(device, "_gpus", lambda: gpus)


@pytest.mark.parametrize(
    ("name", "peak"), [("NVIDIA A100-SXM4-40GB", 312), ("NVIDIA H100 80GB HBM3", 989), ("NVIDIA H100 PCIe", 756)]
)
def test_a_known_gpu_has_its_makers_peak(name, peak):
    with pytest.MonkeyPatch.context() as patch:
        pretend_gpu(patch, name)
        assert device.peak_flops.__wrapped__(torch.bfloat16) == peak * 1e12


def test_training_sums_products_in_float32_and_refuses_ranks_that_share_a_gpu():
    with pytest.MonkeyPatch.context() as patch:
        pretend_gpu(patch, "NVIDIA A100")
        patch.setattr(ranks, "gather", lambda value: [value, value])
        with pytest.raises(InerdError, match="2 ranks share 1 GPU"):
            device.set_up_for_training()
    assert not torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction


@pytest.mark.parametrize(
    ("variables", "groups", "files", "gib"),
    [
        ({"MEM_PER_NODE": 3072}, "", {}, 3),
        ({"MEM_PER_CPU": 512, "CPUS_ON_NODE": 4}, "", {}, 2),
        ({"MEM_PER_GPU": 1024, "GPUS_ON_NODE": 2}, "", {}, 2),
        ({"MEM_PER_NODE": 3072}, "0::/job/step\n", {"job/step/memory.max": "max", "job/memory.max": GIB}, 1),
        ({}, "0::/\n", {"memory.max": 2 * GIB}, 2),
        ({}, "5:cpu:/job\n4:memory:/job\n", {"memory/job/memory.limit_in_bytes": GIB}, 1),
    ],
)
def test_host_memory_is_the_least_of_the_grant_and_the_cgroups(variables, groups, files, gib, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    host.OWN_CGROUPS.write_text(groups)
    for name, limit in files.items():
        (host.CGROUP_ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (host.CGROUP_ROOT / name).write_text(f"{limit}\n")
    assert host.ram_bytes() == gib * GIB
