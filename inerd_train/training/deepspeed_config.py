"""Reading a DeepSpeed config, and adding what the command's flags decide."""

import json
from pathlib import Path
from typing import Any

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import shipped
from inerd_train.runtime.settings import Precision

UNSHARDED = "none"
_SET_BY_FLAGS = ("optimizer", "scheduler", "fp16", "train_batch_size")


def _without_auto(section: dict[str, Any]) -> dict[str, Any]:
    """Configs written for the transformers Trainer say "auto" where DeepSpeed's default will do."""
    return {key: value for key, value in section.items() if value != "auto"}


def read_config(name: str) -> dict[str, Any]:
    if name == UNSHARDED:
        return {"zero_optimization": {"stage": 0}}
    known = {path.stem: path for path in sorted(shipped("ds_configs").glob("*.json"))}
    path = known.get(name, Path(name))
    if not path.is_file():
        raise InerdError(f"--deepspeed {name} is neither a file nor one of {', '.join([*known, UNSHARDED])}.")
    try:
        config = json.loads(path.read_bytes(), object_hook=_without_auto)
    except ValueError as error:
        raise InerdError(f"{path} is not JSON: {error}") from error
    if not isinstance(config, dict) or not isinstance(config.setdefault("zero_optimization", {}), dict):
        raise InerdError(f"{path} is not a DeepSpeed config: it and its zero_optimization must be JSON objects.")
    if zero_stage(config) not in range(4):
        raise InerdError(f"{path}: the ZeRO stage must be the number 0, 1, 2 or 3, not {zero_stage(config)!r}.")
    return {key: value for key, value in config.items() if key not in _SET_BY_FLAGS}


def zero_stage(config: dict[str, Any]) -> int:
    return config["zero_optimization"].get("stage", 0)


def offloads(config: dict[str, Any]) -> bool:
    return (config["zero_optimization"].get("offload_optimizer") or {}).get("device", "none") != "none"


def completed(config: dict[str, Any], precision: Precision, max_grad_norm: float) -> dict[str, Any]:
    sharded = zero_stage(config) > 0
    return config | {
        # Without ZeRO, `UnshardedAdamW` keeps the master weights and clips.
        "bf16": config.get("bf16", {}) | {"enabled": sharded and precision == "bf16"},
        "gradient_clipping": max_grad_norm if sharded else 0.0,
        # A micro-batch is one packed row, and their number changes from step to step.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        # ZeRO-3 overlaps communication only when managed, so there the engine is told which row is the last.
        "managed_gradient_accumulation": zero_stage(config) == 3,
        "zero_force_ds_cpu_optimizer": False,  # torch's fused AdamW needs no compiler.
    }
