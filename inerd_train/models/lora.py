"""LoRA adapters: adding, loading, merging, and PEFT's file format."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from inerd_train.errors import InerdError
from inerd_train.models.network import Network
from inerd_train.models.record import AdapterBase
from inerd_train.models.sharding import gathered
from inerd_train.models.source import ADAPTER_WEIGHTS

_PREFIX = "base_model.model."


def add_adapter(network: Network, rank: int, alpha: int, dropout: float) -> None:
    """On every linear layer but the head. The markers' rows train too."""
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
    """The markers are saved as PEFT's trainable tokens, so PEFT alone can load the folder."""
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
    """One layer at a time, so that a sharded model is never whole."""
    lm = network.lm
    for name, layer in list(lm.named_modules()):
        if isinstance(layer, LoraLayer):
            plain = layer.get_base_layer()
            with gathered(plain.weight, modify=True), torch.no_grad():
                plain.weight += layer.get_delta_weight("default").to(plain.weight.device)
            lm.set_submodule(name, plain)
    del lm.peft_config
    lm.requires_grad_(True)
