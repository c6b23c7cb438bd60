"""LoRA adapters: adding, running, merging, and PEFT's file format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from inerd_train.models.layers import GatedLayer
from inerd_train.models.network import Network
from inerd_train.models.record import AdapterBase
from inerd_train.models.sharding import gathered
from inerd_train.models.source import ADAPTER_WEIGHTS
from inerd_train.runtime.errors import InerdError

_PREFIX = "base_model.model."
_KINDS = ("weight", "bias", "down", "up")


def add_adapter(network: Network, rank: int, alpha: int, dropout: float) -> None:
    """Freeze the model, and add an adapter to every linear layer but the head. The markers' rows train too."""
    transposed = any(isinstance(module, Conv1D) for module in network.lm.modules())
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        lora_dropout=dropout,
        target_modules="all-linear",
        fan_in_fan_out=transposed,
        task_type="CAUSAL_LM",
    )
    inject_adapter_in_model(config, network.lm)


def fuse_adapters(network: Network) -> None:
    """Run the adapters through `Projections`. PEFT's layers still hold the parameters, under PEFT's names."""
    for module in list(network.lm.modules()):
        if isinstance(module, GatedLayer):
            for name, group in module.sharing_an_input().items():
                module.add_module(name, Projections(group))
        elif isinstance(module, LoraLayer):
            module.alone = Projections([module])
            module.forward = MethodType(lambda layer, states: layer.alone(states)[0], module)


def has_adapter(network: Network) -> bool:
    return hasattr(network.lm, "peft_config")


def _marker_homes(network: Network) -> dict[str, str]:
    """For each of the network's marker parameters, the module that PEFT files its rows under."""
    names = {module: name for name, module in network.lm.named_modules()}
    homes = {"marker_inputs": names[network.lm.get_input_embeddings()]}
    if network.marker_outputs is not None:
        homes["marker_outputs"] = names[network.lm.get_output_embeddings()]
    return homes


def _file_keys(network: Network) -> dict[str, str]:
    """The name in the adapter's file of each parameter that trains."""
    keys = {
        name: f"{_PREFIX}{home}.token_adapter.trainable_tokens_delta" for name, home in _marker_homes(network).items()
    }
    for name, _ in network.lm.named_parameters():
        if ".lora_" in name:
            keys[f"lm.{name}"] = _PREFIX + name.replace(".default.", ".")
    return keys


def load_adapter(network: Network, folder: Path, dropout: float = 0.0) -> None:
    saved = LoraConfig.from_pretrained(str(folder))
    add_adapter(network, saved.r, saved.lora_alpha, dropout)
    tensors, keys = load_file(folder / ADAPTER_WEIGHTS), _file_keys(network)
    shapes = {key: network.get_parameter(name).shape for name, key in keys.items()}
    if shapes != {key: tensor.shape for key, tensor in tensors.items()}:
        raise InerdError(f"The adapter in {folder} was trained on a model of another shape. Check --base-model.")
    with torch.no_grad():
        for name, key in keys.items():
            network.get_parameter(name).copy_(tensors[key])


def save_adapter(network: Network, weights: dict[str, Tensor], base: AdapterBase, folder: Path) -> None:
    """Write a folder that PEFT alone can load. The markers are saved as its trainable tokens."""
    config: Any = replace(
        network.lm.peft_config["default"],
        base_model_name_or_path=base.name,
        revision=base.revision,
        inference_mode=True,
        trainable_token_indices={home: list(network.markers) for home in _marker_homes(network).values()},
    )
    config.save_pretrained(str(folder))
    tensors = {key: weights[name] for name, key in _file_keys(network).items()}
    save_file(tensors, folder / ADAPTER_WEIGHTS, metadata={"format": "pt"})


def merge_adapter(network: Network) -> None:
    """Add the adapter to the weights, one layer at a time, so that a sharded model is never whole."""
    lm = network.lm
    for name, layer in list(lm.named_modules()):
        if isinstance(layer, LoraLayer):
            plain = layer.get_base_layer()
            with gathered(plain.weight, modify=True), torch.no_grad():
                # Not in place: pages written in a mapped file would stay in RAM beside any later copy.
                plain.weight.data = plain.weight + layer.get_delta_weight("default").to(plain.weight)
            lm.set_submodule(name, plain)
    del lm.peft_config
    lm.requires_grad_(True)


def _scaled_product(left: Tensor, right: Tensor, scale: float) -> Tensor:
    return torch.addmm(left.new_empty(()), left, right, beta=0, alpha=scale)


def _joined(tensors: Sequence[Tensor], dim: int) -> Tensor:
    return torch.cat(list(tensors), dim) if len(tensors) > 1 else tensors[0]


def _by_kind(parameters: Sequence[Any]) -> list[Sequence[Any]]:
    return [parameters[first :: len(_KINDS)] for first in range(len(_KINDS))]


class _Project(torch.autograd.Function):
    """`parameters` holds each map's `_KINDS` in turn. Parameters are saved as they are, for ZeRO-3 to gather again."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, scale: float, transposed: bool, *parameters: Any) -> tuple[Tensor, ...]:
        weights, biases, downs, ups = _by_kind(parameters)
        low = _scaled_product(states, _joined(downs, 0).T, scale)
        outputs = []
        for weight, bias, up, part in zip(weights, biases, ups, low.chunk(len(ups), 1), strict=True):
            # The small product goes first, so that the large one does the adding while it is busy anyway.
            output = part @ up.T if bias is None else torch.addmm(bias, part, up.T)
            outputs.append(output.addmm_(states, weight if transposed else weight.T))
        ctx.scale, ctx.transposed = scale, transposed
        ctx.save_for_backward(states, low, *parameters)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, low, *parameters = ctx.saved_tensors
        weights, _, downs, ups = _by_kind(parameters)
        of_low = _joined([_scaled_product(each, up, ctx.scale) for each, up in zip(gradients, ups, strict=True)], 1)
        of_states, of_parameters = of_low @ _joined(downs, 0), []
        parts = zip(gradients, weights, low.chunk(len(ups), 1), (of_low.T @ states).chunk(len(ups)), strict=True)
        for gradient, weight, part, of_down in parts:
            of_states.addmm_(gradient, weight.T if ctx.transposed else weight)
            of_parameters += [None, None, of_down, gradient.T @ part]
        return of_states, None, None, *of_parameters


class Projections(nn.Module):
    """The outputs of PEFT's `layers`, which share an input, in as few kernels as torch allows.

    PEFT runs three products, a scaling and an addition for each layer, and more backward. Here the scale and the
    additions are part of the products, and the layers share their adapters' first product. Their parameters are
    registered here too, so that ZeRO-3 gathers them for this module.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        self._scale, self._transposed = layers[0].scaling["default"], layers[0].fan_in_fan_out
        self._names = [f"{kind}{number}" for number in range(len(layers)) for kind in _KINDS]
        parameters = (
            parameter
            for each in layers
            for parameter in (each.weight, each.bias, each.lora_A["default"].weight, each.lora_B["default"].weight)
        )
        for name, parameter in zip(self._names, parameters, strict=True):
            self.register_parameter(name, parameter)

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        parameters = (getattr(self, name) for name in self._names)
        outputs = _Project.apply(states.flatten(0, -2), self._scale, self._transposed, *parameters)
        return tuple(output.unflatten(0, states.shape[:-1]) for output in outputs)
