"""Replacing layers with faster ones that compute the same."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from transformers.activations import FastGELUActivation, NewGELUActivation

from inerd_train.models.attention import PACKED_ATTENTION, attend
from inerd_train.models.sharding import whole_shape

LIKE_LLAMA = ("llama", "mistral", "qwen2", "qwen3")


class _Rotate(torch.autograd.Function):
    """Rotary positions in three kernels each way. transformers takes five forward and nine backward."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        ctx.save_for_backward(cos, sin)
        return _rotated(states, cos, sin, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.saved_tensors
        return _rotated(gradient, cos, sin, -1), None, None


def _rotated(states: Tensor, cos: Tensor, sin: Tensor, direction: int) -> Tensor:
    half, rotated = states.shape[-1] // 2, states * cos
    rotated[..., :half].addcmul_(states[..., half:], sin[..., :half], value=-direction)
    rotated[..., half:].addcmul_(states[..., :half], sin[..., half:], value=direction)
    return rotated


class _SiluGate(torch.autograd.Function):
    """`silu(gate) * up`. Computing the first factor again backward saves a sixth of a layer's activations."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return silu(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = ctx.saved_tensors
        return torch.ops.aten.silu_backward(gradient * up, gate), silu(gate).mul_(gradient)


class GatedLayer(nn.Module):
    """The forward pass of a layer like Llama's, on a packed row.

    Under any other attention, transformers' own code runs, which is what the packing check compares with.
    """

    def sharing_an_input(self: Any) -> dict[str, list[nn.Module]]:
        """The groups of linear maps that read one input. A module set under a group's name runs in their place."""
        attention, mlp = self.self_attn, self.mlp
        return {"qkv": [attention.q_proj, attention.k_proj, attention.v_proj], "gate_up": [mlp.gate_proj, mlp.up_proj]}

    def _project(self, group: str, states: Tensor) -> Sequence[Tensor]:
        if hasattr(self, group):
            return getattr(self, group)(states)
        return [each(states) for each in self.sharing_an_input()[group]]

    def _packed(self: Any, hidden: Tensor, position_ids: Tensor, position_embeddings: Any, **_: Any) -> Tensor:
        attention = self.self_attn
        projected = self._project("qkv", self.input_layernorm(hidden))
        query, key, value = (each.view(hidden.shape[1], -1, attention.head_dim) for each in projected)
        if hasattr(attention, "q_norm"):
            query, key = attention.q_norm(query), attention.k_norm(key)
        cos, sin = (each.transpose(0, 1) for each in position_embeddings)
        query, key = _Rotate.apply(query, cos, sin), _Rotate.apply(key, cos, sin)
        dropout = attention.attention_dropout if self.training else 0.0
        attended = attend(attention, position_ids, query, key, value, dropout, attention.scaling)
        hidden = hidden + attention.o_proj(attended.flatten(2))
        return hidden + self.feed_forward(self.post_attention_layernorm(hidden))

    def feed_forward(self: Any, states: Tensor) -> Tensor:
        return self.mlp.down_proj(_SiluGate.apply(*self._project("gate_up", states)))


@cache
def _gated(original: Any) -> type:
    """A subclass, because transformers wraps a layer class's `forward` in activation checkpointing."""

    def forward(layer: Any, hidden: Tensor, **options: Any) -> Tensor:
        if layer.self_attn.config._attn_implementation == PACKED_ATTENTION:
            return layer._packed(hidden, **options)
        return original.forward(layer, hidden, **options)

    return type(original.__name__, (original, GatedLayer), {"forward": forward})


def is_gated(config: Any) -> bool:
    """Whether the model's layers run as `GatedLayer`s."""
    return config.model_type in LIKE_LLAMA and config.hidden_act == "silu"


def fuse_layers(lm: Any) -> None:
    """Replace what transformers spells out in many operations with the same in fewer."""
    for name, module in list(lm.named_modules()):
        kind = type(module)
        family = kind.__module__.removeprefix("transformers.models.").partition(".")[0]
        if isinstance(module, NewGELUActivation | FastGELUActivation):
            lm.set_submodule(name, nn.GELU(approximate="tanh"))
        elif family in LIKE_LLAMA and kind.__name__.endswith("RMSNorm"):
            norm = nn.RMSNorm(whole_shape(module.weight), module.variance_epsilon, elementwise_affine=False)
            norm.weight = module.weight
            lm.set_submodule(name, norm)
        elif family in LIKE_LLAMA and kind.__name__.endswith("DecoderLayer") and is_gated(lm.config):
            module.__class__ = _gated(module.__class__)


def decoder_layers(lm: Any) -> list[nn.Module]:
    return [module for module in lm.modules() if type(module).__name__ in lm._no_split_modules]


def compile_layers(lm: Any) -> None:
    """Compile each layer but for its attention. Only the row's length changes there, so one compilation serves all."""
    for layer in decoder_layers(lm):
        layer.compile(dynamic=True)
