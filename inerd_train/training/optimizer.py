"""AdamW for weights that are not sharded."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-8
STATE = ("weight", "exp_avg", "exp_avg_sq")

# Elements updated at a time. On a CPU their float32 gradient then never leaves the cache.
SLICE = {"cpu": 2**19, "cuda": 2**26}


class UnshardedAdamW(torch.optim.Optimizer):
    """Clips, updates float32 master weights and rounds them to the model's in one pass over memory.

    On one rank, ZeRO does the same in about eight, and DeepSpeed without ZeRO keeps no master weights.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], max_grad_norm: float) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.max_grad_norm = max_grad_norm
        self.steps = 0
        self._global_grad_norm = torch.zeros(())  # The name under which the DeepSpeed engine looks for it.
        for group in self.param_groups:
            for parameter in group["params"]:
                weight = parameter.detach().float()
                self.state[parameter] = {"weight": weight} | {name: torch.zeros_like(weight) for name in STATE[1:]}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        members = [(group, each) for group in self.param_groups for each in group["params"] if each.grad is not None]
        norm = _norm([parameter.grad for _, parameter in members])
        self._global_grad_norm = norm
        divisor = (norm / self.max_grad_norm).clamp(min=1) if self.max_grad_norm else None
        self.steps += 1
        step = norm.new_tensor(self.steps)
        size = SLICE[norm.device.type]
        for group, parameter in members:
            tensors = (parameter, parameter.grad, *(self.state[parameter][name] for name in STATE))
            for rounded, gradient, weight, mean, square in zip(*(t.view(-1).split(size) for t in tensors), strict=True):
                torch._fused_adamw_(
                    [weight], [gradient.float()], [mean], [square], [], [step],
                    lr=group["lr"], beta1=BETAS[0], beta2=BETAS[1], weight_decay=group["weight_decay"], eps=EPSILON,
                    amsgrad=False, maximize=False, grad_scale=divisor,
                )  # fmt: skip
                if rounded.dtype != weight.dtype:
                    rounded.copy_(weight)


def _norm(gradients: list[Tensor]) -> Tensor:
    if gradients[0].is_cuda:
        return torch.stack(torch._foreach_norm(gradients, dtype=torch.float32)).norm()
    # On a CPU, `dot` runs at the speed of memory and `norm` does not.
    slices = (part.float() for gradient in gradients for part in gradient.view(-1).split(SLICE["cpu"]))
    return torch.stack([part.dot(part) for part in slices]).sum().sqrt()
