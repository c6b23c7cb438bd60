"""Choosing the number format."""

from typing import Any

import torch

from inerd_train.settings import Precision

DTYPES: dict[Precision, torch.dtype] = {"bf16": torch.bfloat16, "float32": torch.float32}


def default_precision(device: torch.device, config: Any) -> Precision:
    """bf16 only where the hardware has instructions for it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bf16" if native else "float32"
