"""AdamW for weights that are not sharded."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-8
STATE = ("weight", "exp_avg", "exp_avg_sq")

# Elements updated at a time. On a CPU their float32 gradient then never leaves the cache.
CPU_SLICE, GPU_SLICE = 2**19, 2**26


class UnshardedAdamW(torch.optim.Optimizer):
    """Clips, updates float32 master weights and rounds them to the model's in one pass over memory.

    On one rank, ZeRO does the same in several, and DeepSpeed without ZeRO keeps no master weights.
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
        gradients = [
            {
                parameter: parameter.grad.float().coalesce() if parameter.grad.is_sparse else parameter.grad
                for parameter in group["params"]
                if parameter.grad is not None
            }
            for group in self.param_groups
        ]
        norm = _norm([each.values() if each.is_sparse else each for group in gradients for each in group.values()])
        self._global_grad_norm = norm
        divisor = (norm / self.max_grad_norm).clamp(min=1) if self.max_grad_norm else None
        self.steps += 1
        step = norm.new_tensor(self.steps)
        for group, of_group in zip(self.param_groups, gradients, strict=True):
            for batch in self._batches(of_group):
                slices, rounded, weights, means, squares = map(list, zip(*batch, strict=True))
                torch._fused_adamw_(
                    weights, slices, means, squares, [], [step] * len(batch),
                    lr=group["lr"], beta1=BETAS[0], beta2=BETAS[1], weight_decay=group["weight_decay"], eps=EPSILON,
                    amsgrad=False, maximize=False, grad_scale=divisor,
                )  # fmt: skip
                if rounded[0].dtype != torch.float32:
                    torch._foreach_copy_(rounded, weights)

    def _batches(self, gradients: dict[Tensor, Tensor]) -> Iterator[list[tuple[Tensor, ...]]]:
        """Slices of gradient, parameter and state. Large tensors are cut up, and small ones share a kernel call."""
        batch: list[tuple[Tensor, ...]] = []
        elements = 0
        for parameter, gradient in gradients.items():
            kept = (_slices(tensor) for tensor in (parameter, *(self.state[parameter][name] for name in STATE)))
            for slices in zip(_float_slices(gradient), *kept, strict=True):
                batch.append(slices)
                elements += slices[0].numel()
                if 2 * elements > _slice_size(parameter):
                    yield batch
                    batch, elements = [], 0
        if batch:
            yield batch


def _slice_size(tensor: Tensor) -> int:
    return CPU_SLICE if tensor.is_cpu else GPU_SLICE


def _rows_per_slice(tensor: Tensor) -> int:
    return max(1, _slice_size(tensor) // tensor.shape[1:].numel())


def _slices(tensor: Tensor) -> tuple[Tensor, ...]:
    rows = _rows_per_slice(tensor)
    return tensor.split(rows) if len(tensor) > rows else (tensor,)


def _float_slices(gradient: Tensor) -> Iterator[Tensor]:
    if not gradient.is_sparse:
        yield from (part.float() for part in _slices(gradient))
        return
    rows, values, size = gradient.indices()[0], gradient.values(), _rows_per_slice(gradient)
    for start in range(0, len(gradient), size):
        first, last = torch.searchsorted(rows, torch.tensor([start, start + size])).tolist()
        part = values.new_zeros(min(size, len(gradient) - start), values.shape[1])
        yield part.index_copy_(0, rows[first:last] - start, values[first:last])


def _norm(gradients: list[Tensor]) -> Tensor:
    if not gradients[0].is_cpu:
        return torch.stack(torch._foreach_norm(gradients, dtype=torch.float32)).norm()
    # On a CPU, `dot` runs at the speed of memory and `norm` does not.
    slices = (part.flatten() for gradient in gradients for part in _float_slices(gradient))
    return torch.stack([part.dot(part) for part in slices]).sum().sqrt()
