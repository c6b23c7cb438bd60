"""Replacing layers that transformers spells out in many small operations with one kernel that computes the same."""

from typing import Any

from torch import nn
from transformers.activations import FastGELUActivation, NewGELUActivation


def fuse_layers(lm: Any) -> None:
    for name, module in list(lm.named_modules()):
        if isinstance(module, NewGELUActivation | FastGELUActivation):
            lm.set_submodule(name, nn.GELU(approximate="tanh"))


def compile_layers(lm: Any) -> None:
    """Their only changing size is the row's length, so each kind compiles once. Attention's tiles change in three."""
    for name, module in lm.named_modules():
        if name.endswith(".mlp") or type(module).__name__.endswith("RMSNorm"):
            module.compile(dynamic=True)
