"""A parameter's float32 weight and moments, whole, however ZeRO has spread them. All ranks call these together."""

from collections.abc import Callable

import torch
from deepspeed import utils as zero
from torch import Tensor
from torch.nn import Parameter

from inerd_train import ranks
from inerd_train.training.engine import Engine
from inerd_train.training.optimizer import STATE, UnshardedAdamW


def read_state(engine: Engine, parameter: Parameter, kind: str) -> Tensor:
    if not engine.stage:
        return engine.optimizer.state[parameter][kind]
    if kind == "weight":
        return zero.safe_get_full_fp32_param(parameter)
    return zero.safe_get_full_optimizer_state(parameter, kind)


@torch.no_grad()
def _write_state(engine: Engine, parameter: Parameter, kind: str, value: Tensor) -> None:
    if not engine.stage:
        engine.optimizer.state[parameter][kind].copy_(value)
        return
    set_weight, set_moment = zero.safe_set_full_fp32_param, zero.safe_set_full_optimizer_state
    if engine.stage == 3:
        # Those two fail on a size that the ranks do not divide, so cut and pad this rank's part here.
        set_weight, set_moment = zero.safe_set_local_fp32_param, zero.safe_set_local_optimizer_state
        size = parameter.ds_tensor.ds_numel  # type: ignore[attr-defined]
        part = value.flatten()[ranks.rank() * size :][:size]
        value = torch.cat([part, part.new_zeros(size - len(part))])
    set_weight(parameter, value) if kind == "weight" else set_moment(parameter, value, kind)


def restore_state(engine: Engine, steps: int, saved: Callable[[str, str], Tensor]) -> None:
    """`saved` gives the tensor for a parameter's name and a kind of state."""
    for kind in STATE:
        for name, parameter in engine.trainable.items():
            _write_state(engine, parameter, kind, saved(name, kind))
        if kind == "weight":
            # An empty step passes the master weights on to the model, and makes AdamW create its moments.
            engine.step([None], learning_rate=0.0)
    if isinstance(engine.optimizer, UnshardedAdamW):
        engine.optimizer.steps = steps
    else:
        for state in engine.optimizer.state.values():
            state["step"].fill_(steps)
