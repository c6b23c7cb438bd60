"""Layers for decoding alone: matrices laid out once for an x86 CPU, in eight bits if asked."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from inerd_train.models.layers import GatedLayer
from inerd_train.runtime.errors import InerdError

TYPICAL_ROWS = 256
ZERO_POINT = 128
TOP = 126  # Two roundings in bf16 may add one.


class _PackedLinear(nn.Module):
    """A linear map in oneDNN's own layout."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        self._bias = bias

    def forward(self, states: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(states, self._packed, self._bias, "none", [], "")


class _Int8Linear(nn.Module):
    """A linear map in eight bits, with a scale for each token and for each output.

    A few inputs of a language model are far larger than the rest, and would leave those no bits. So each input is
    divided by a fixed amount, and its weights are multiplied by it (SmoothQuant, Xiao et al. 2023).
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, input_sizes: Tensor) -> None:
        super().__init__()
        dtype, weight = weight.dtype, weight.float()
        evening = (weight.abs().amax(0).clamp(min=1e-5) / input_sizes.clamp(min=1e-5)).sqrt().to(dtype)
        weight = weight / evening
        # Without VNNI, two products are summed in 16 bits, which weights of seven bits cannot overflow.
        capabilities = torch.cpu.get_capabilities()
        top = 127 if capabilities.get("avx512_vnni") or capabilities.get("avx_vnni") else 63
        scales = weight.abs().amax(1).clamp(min=1e-12) / top
        whole = (weight / scales[:, None]).round().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qlinear_prepack(whole, [TYPICAL_ROWS, weight.shape[1]])
        self._weights = self._packed, scales / TOP, torch.zeros(len(scales), dtype=torch.long)
        self._evening, self._bias = evening, bias
        # The bits of a float without its sign order as its size does, and whole numbers compare much faster.
        self._bits = torch.int16 if dtype == torch.bfloat16 else torch.int32

    def forward(self, states: Tensor) -> Tensor:
        states = states * self._evening
        unsigned = states.view(self._bits) & torch.iinfo(self._bits).max
        sizes = unsigned.amax(-1, keepdim=True).view(states.dtype).clamp_(min=1e-20)
        whole = states.mul_(TOP / sizes).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO_POINT)
        product = torch.ops.onednn.qlinear_pointwise.default(
            whole, 1.0, ZERO_POINT, *self._weights, None, 1.0, 0, states.dtype, "none", [], ""
        )
        return product.mul_(sizes) if self._bias is None else torch.addcmul(self._bias, product, sizes, out=product)


class _Together(nn.Module):
    """Linear maps that share an input, as one product."""

    def __init__(self, joined: nn.Module, widths: Sequence[int]) -> None:
        super().__init__()
        self.joined, self._widths = joined, widths

    def forward(self, states: Tensor) -> Sequence[Tensor]:
        return self.joined(states).split(self._widths, -1)


def _linear_maps(lm: Any) -> dict[str, Any]:
    head = lm.get_output_embeddings()
    return {
        name: each for name, each in lm.named_modules() if isinstance(each, nn.Linear | Conv1D) and each is not head
    }


def _input_sizes(lm: Any, run: Callable[[], object]) -> dict[nn.Module, Tensor]:
    """The largest value that each input of each map takes in `run`. The first token's are huge, and its own matter."""
    sizes: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        sizes[layer] = inputs[0].flatten(0, -2)[1:].abs().amax(0).float()

    hooks = [layer.register_forward_pre_hook(note) for layer in _linear_maps(lm).values()]
    run()
    for hook in hooks:
        hook.remove()
    return sizes


def require_int8(place: torch.device) -> None:
    if place.type != "cpu" or not torch.cpu.get_capabilities().get("avx2"):
        raise InerdError("int8 needs an x86 CPU with AVX2. On a GPU, leave the precision out, or set INERD_DEVICE=cpu.")


@torch.no_grad()
def pack_weights(lm: Any, calibration: Callable[[], object] | None = None) -> None:
    """Lay each matrix out for oneDNN once, and not again in every product. A `calibration` pass makes them int8."""
    if lm.device.type != "cpu" or not torch.cpu.get_capabilities().get("avx2"):
        return
    if lm.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return
    sizes = _input_sizes(lm, calibration) if calibration else {}

    def packed(layers: Sequence[Any]) -> nn.Module:
        weight = torch.cat([each.weight.T if isinstance(each, Conv1D) else each.weight for each in layers])
        bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])
        for each in layers:
            each.weight.data = weight.new_empty(0)  # Or whatever still holds the layer would double the model.
        return _Int8Linear(weight, bias, sizes[layers[0]]) if layers[0] in sizes else _PackedLinear(weight, bias)

    for each in lm.modules():
        # oneDNN runs the exact form, over twice as fast. The two differ by less than these precisions round.
        if isinstance(each, nn.GELU) and (calibration or lm.dtype == torch.bfloat16):
            each.approximate = "none"
    for layer in [each for each in lm.modules() if isinstance(each, GatedLayer)]:
        for name, group in layer.sharing_an_input().items():
            widths = [len(each.get_parameter("weight")) for each in group]
            layer.add_module(name, _Together(packed(group), widths))
    for name, each in _linear_maps(lm).items():
        if each.weight.numel():
            lm.set_submodule(name, packed([each]))
