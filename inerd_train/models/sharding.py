"""Reaching weights that ZeRO-3 may have spread over the ranks, without importing DeepSpeed where it has not."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Size, Tensor


def whole_shape(weight: Tensor) -> Size:
    """A sharded weight's own shape is empty."""
    return getattr(weight, "ds_shape", weight.shape)


def gathered(weight: Tensor, modify: bool = False) -> AbstractContextManager[Any]:
    """Inside, `weight` is whole. All ranks must enter together."""
    if not hasattr(weight, "ds_id"):
        return nullcontext()
    from deepspeed import zero

    return zero.GatheredParameters([weight], modifier_rank=0 if modify else None)
