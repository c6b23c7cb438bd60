"""From a model's files to a `Network`."""

from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from inerd_train.errors import InerdError
from inerd_train.models.cpu import bound_kernel_caches
from inerd_train.models.fusion import pack_weights
from inerd_train.models.network import Network
from inerd_train.models.packing_check import check_packing
from inerd_train.models.precision import DTYPES, default_precision
from inerd_train.models.sharding import gathered
from inerd_train.models.source import ModelSource
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.settings import Precision

transformers.logging.disable_progress_bar()


def _unloadable(source: ModelSource, error: Exception) -> InerdError:
    if "trust_remote_code" in str(error):
        return InerdError(
            f"{source.name} needs code from its own repository. If you trust it, pass --trust-remote-code."
        )
    return InerdError(f"{source.name} does not load as a causal language model: {str(error).splitlines()[0]}")


def load_config(source: ModelSource, trust_remote_code: bool = False) -> Any:
    try:
        return AutoConfig.from_pretrained(source.whole.folder, trust_remote_code=trust_remote_code)
    except ValueError as error:
        raise _unloadable(source, error) from error


def load_skeleton(source: ModelSource, trust_remote_code: bool = False) -> Any:
    """The model's modules and shapes, with no weights."""
    config = load_config(source, trust_remote_code)
    try:
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=trust_remote_code)
    except ValueError as error:
        raise _unloadable(source, error) from error


def _rows(weight: Tensor, ids: list[int]) -> Tensor:
    with gathered(weight):
        return weight.detach()[ids].clone()


def wrap(lm: Any, vocabulary: Vocabulary, has_markers: bool) -> Network:
    """New markers start from the rows of newline, colon and semicolon."""
    ids = list(vocabulary.markers) if has_markers else vocabulary.marker_origins
    inputs, outputs = lm.get_input_embeddings().weight, lm.get_output_embeddings().weight
    return Network(lm, vocabulary.markers, _rows(inputs, ids), None if outputs is inputs else _rows(outputs, ids))


def load_base(
    source: ModelSource,
    vocabulary: Vocabulary,
    precision: Precision,
    device: torch.device | None = None,
    trust_remote_code: bool = False,
) -> Network:
    """The full weights, without the source's adapter."""
    bound_kernel_caches()
    whole = source.whole
    try:
        lm, report = AutoModelForCausalLM.from_pretrained(
            whole.folder,
            dtype=DTYPES[precision],
            device_map=device,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
        )
    except (ValueError, SafetensorError) as error:
        raise _unloadable(whole, error) from error
    if missing := sorted(report["missing_keys"]):
        raise InerdError(f"{whole.name} is not a whole causal language model: it lacks {missing[0]}.")
    return wrap(lm, vocabulary, has_markers=bool(whole.record.stages))


def load_for_decoding(
    source: ModelSource,
    vocabulary: Vocabulary,
    precision: Precision | None,
    device: torch.device,
    trust_remote_code: bool = False,
) -> Network:
    precision = precision or default_precision(device, load_config(source, trust_remote_code))
    network = load_base(source, vocabulary, precision, device, trust_remote_code)
    if source.base:
        from inerd_train.models.lora import load_adapter, merge_adapter  # PEFT takes a while to import.

        load_adapter(network, source.folder)
        merge_adapter(network)
    network.requires_grad_(False)
    pack_weights(network.lm)
    check_packing(network, vocabulary)
    return network
