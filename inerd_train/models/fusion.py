"""Replacing layers with faster ones that compute the same."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import FastGELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from inerd_train.models.sharding import whole_shape

_PLAIN_RMS_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


def fuse_layers(lm: Any) -> None:
    """transformers spells these out in six to eight operations, and torch has one kernel for each."""
    for name, module in list(lm.named_modules()):
        if isinstance(module, NewGELUActivation | FastGELUActivation):
            lm.set_submodule(name, nn.GELU(approximate="tanh"))
        elif type(module).__name__ in _PLAIN_RMS_NORMS:
            norm = nn.RMSNorm(whole_shape(module.weight), module.variance_epsilon, elementwise_affine=False)
            norm.weight = module.weight
            lm.set_submodule(name, norm)


def compile_layers(lm: Any) -> None:
    """Around its attention, a layer's only changing size is the row's length, so one compilation serves all."""
    for module in lm.modules():
        if type(module).__name__ in lm._no_split_modules:
            module.compile(dynamic=True)


class _PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        self._bias = bias

    def forward(self, states: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(states, self._packed, self._bias, "none", [], "")


@torch.no_grad()
def pack_weights(lm: Any) -> None:
    """For decoding on an x86 CPU: lay each matrix out for oneDNN once, and not again in every product."""
    if lm.device.type != "cpu" or not torch.cpu.get_capabilities().get("avx2"):
        return
    if lm.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return
    head = lm.get_output_embeddings()
    for name in [name for name, module in lm.named_modules() if isinstance(module, nn.Linear | Conv1D)]:
        if (layer := lm.get_submodule(name)) is not head:
            lm.set_submodule(
                name, _PackedLinear(layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias)
            )
