"""Choosing the number format."""

from typing import Any

import torch

from inerd_train.settings import Precision

DTYPES: dict[Precision, torch.dtype] = {"bf16": torch.bfloat16, "float32": torch.float32}


def has_bf16(device: torch.device) -> bool:
    """Emulated, bf16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def default_precision(device: torch.device, config: Any) -> Precision:
    # The small Pythia models' queries and keys are so large that bf16 scrambles their attention.
    fragile = config.model_type == "gpt_neox" and config.hidden_size <= 1024
    return "bf16" if has_bf16(device) and not fragile else "float32"
