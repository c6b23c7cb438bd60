"""From a model's files to a `Network`."""

from functools import partial
from itertools import islice
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from inerd_train.corpora.built_in import assorted_files, read_bracketed
from inerd_train.models.frozen import pack_weights, require_int8
from inerd_train.models.network import Network
from inerd_train.models.packing_check import check_packing, keeping_logits
from inerd_train.models.sharding import gathered
from inerd_train.models.source import ModelSource
from inerd_train.runtime.device import has_bf16
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.host import bound_kernel_caches
from inerd_train.runtime.settings import DecodingPrecision, Precision
from inerd_train.sequences.format import Mention
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Example, Row, training_row
from inerd_train.sequences.vocabulary import Vocabulary

transformers.logging.disable_progress_bar()


CALIBRATION_STEP = 200
DTYPES: dict[Precision, torch.dtype] = {"bf16": torch.bfloat16, "float32": torch.float32}


def default_precision(place: torch.device, config: Any) -> Precision:
    # The small Pythia models' queries and keys are so large that bf16 scrambles their attention.
    fragile = config.model_type == "gpt_neox" and config.hidden_size <= 1024
    return "bf16" if has_bf16(place) and not fragile else "float32"


def load_config(source: ModelSource) -> Any:
    return source.whole.load(AutoConfig)


def skeleton_of(config: Any, **options: Any) -> Any:
    """A model's modules and shapes, with no weights."""
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, **options)


def load_skeleton(source: ModelSource) -> Any:
    with source.loading_errors():
        return skeleton_of(load_config(source), trust_remote_code=source.trust_remote_code)


def _rows(weight: Tensor, ids: list[int]) -> Tensor:
    with gathered(weight):
        return weight.detach()[ids].clone()


def wrap(lm: Any, vocabulary: Vocabulary, has_markers: bool) -> Network:
    """Make a `Network` of a transformers model. New markers start from the rows of newline, colon and semicolon."""
    ids = list(vocabulary.markers) if has_markers else vocabulary.marker_origins
    inputs, outputs = lm.get_input_embeddings().weight, lm.get_output_embeddings().weight
    return Network(lm, vocabulary.markers, _rows(inputs, ids), None if outputs is inputs else _rows(outputs, ids))


def load_base(source: ModelSource, precision: Precision, place: torch.device | None = None) -> Network:
    """The full weights and the source's word terms, without its adapter."""
    bound_kernel_caches()
    whole = source.whole
    # On a GPU, transformers would otherwise download kernels from the Hub and run them.
    options = {"dtype": DTYPES[precision], "device_map": place, "use_kernels": False, "output_loading_info": True}
    lm, report = whole.load(AutoModelForCausalLM, **options)
    if missing := sorted(report["missing_keys"]):
        raise InerdError(f"{whole.name} is not a whole causal language model: it lacks {missing[0]}.")
    network = wrap(lm, source.vocabulary, has_markers=bool(whole.record.stages))
    if source.record.format.skips:
        network.add_word_terms(source.folder)
    return network


def load_merged(source: ModelSource, precision: Precision, place: torch.device | None = None) -> Network:
    """The full weights, with any adapter added to them."""
    network = load_base(source, precision, place)
    if source.base:
        from inerd_train.models.lora import load_adapter, merge_adapter  # PEFT takes a while to import.

        load_adapter(network, source.folder)
        merge_adapter(network)
    return network


def load_for_decoding(source: ModelSource, precision: DecodingPrecision | None, place: torch.device) -> Network:
    if precision == "int8":
        require_int8(place)
    floats = default_precision(place, load_config(source)) if precision in (None, "int8") else precision
    network = load_merged(source, floats, place).requires_grad_(False)
    check_packing(network, source.vocabulary)
    with keeping_logits(network, source.vocabulary, precision or floats):
        pack_weights(network.lm, partial(network, _calibration_row(source)) if precision == "int8" else None)
        network.finish_only_what_is_read()
    return network


def _calibration_row(source: ModelSource) -> Row:
    """A few sentences of the package's own, with their answers. They show which inputs of a layer are large."""
    vocabulary, types = source.vocabulary, ["person", "organisation", "location"]
    sentences = islice(read_bracketed(*assorted_files()), 0, None, CALIBRATION_STEP)
    examples = [
        Example(vocabulary.sentence(words), [Mention(start, end, start % len(types)) for start, end, _ in spans])
        for words, spans in sentences
    ]
    return training_row([(Grammar(vocabulary, source.record.format, types), examples)], "restricted").row
