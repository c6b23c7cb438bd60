"""Writing a model folder that transformers or PEFT loads as it is."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from inerd_train.models.loading import load_config, load_merged
from inerd_train.models.lora import has_adapter, save_adapter
from inerd_train.models.network import Network
from inerd_train.models.record import ModelRecord, read_scores, write_card
from inerd_train.models.seen import SeenText
from inerd_train.models.sharding import gathered
from inerd_train.models.source import ModelSource
from inerd_train.models.word_terms import WORD_TERMS_FILE
from inerd_train.runtime import ranks
from inerd_train.runtime.files import atomic, share_like_folder
from inerd_train.runtime.settings import Precision
from inerd_train.sequences.vocabulary import Vocabulary


def collect_weights(network: Network) -> dict[str, Tensor]:
    """What has to be saved, in the main rank's CPU memory. All ranks must call this."""
    weights = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad or not has_adapter(network):
            with gathered(parameter):
                if ranks.is_main():
                    weights[name] = parameter.detach().to("cpu", copy=True)
    return weights


def save_model(
    network: Network, weights: dict[str, Tensor], vocabulary: Vocabulary, record: ModelRecord, folder: Path
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if record.base:
            save_adapter(network, weights, record.base, folder)
        else:
            _save_whole(network, weights, vocabulary, folder)
        if network.word_terms:
            terms = {name: weights[f"word_terms.{name}"] for name, _ in network.word_terms.named_parameters()}
            save_file(terms, folder / WORD_TERMS_FILE)
        vocabulary.tokenizer.save_pretrained(folder)
    except Exception as error:
        # Both Rust libraries report a full disk with errors of their own.
        if isinstance(error, SafetensorError) or "os error" in str(error):
            raise OSError(str(error)) from error
        raise
    share_like_folder(*folder.glob("*.safetensors"))
    record.write(folder)
    write_card(folder, record)


def _save_whole(network: Network, weights: dict[str, Tensor], vocabulary: Vocabulary, folder: Path) -> None:
    config = deepcopy(network.lm.config)
    config._attn_implementation = None
    config.vocab_size = max(config.vocab_size, len(vocabulary.tokenizer))
    with torch.device("meta"):
        lm = type(network.lm)(config)
    state = {name.removeprefix("lm."): tensor for name, tensor in weights.items() if name.startswith("lm.")}
    names = {parameter: name for name, parameter in lm.named_parameters()}
    head = lm.get_output_embeddings()
    for parameter, rows in (
        (lm.get_input_embeddings().weight, weights["marker_inputs"]),
        (head.weight, weights.get("marker_outputs", weights["marker_inputs"])),
        (head.bias, 0.0),
    ):
        if parameter is not None:
            old = state[names[parameter]]
            grown = torch.cat([old, old.new_zeros(config.vocab_size - len(old), *old.shape[1:])])
            grown[list(network.markers)] = rows
            state[names[parameter]] = grown
    saved_names = lm.state_dict().keys()
    state |= {name: buffer.cpu() for name, buffer in network.lm.named_buffers() if name in saved_names}
    lm.load_state_dict(state, strict=False, assign=True)
    lm.tie_weights()
    lm.generation_config.eos_token_id = lm.generation_config.pad_token_id = vocabulary.end
    lm.save_pretrained(folder, max_shard_size="5GB")


def save_merged(source: ModelSource, precision: Precision | None, folder: Path) -> None:
    """Save an adapter and its base as one plain model, by default in the precision of the base's files."""
    stored: Precision = "bf16" if load_config(source).dtype == torch.bfloat16 else "float32"
    network, record = load_merged(source, precision or stored), replace(source.record, base=None)
    with atomic(folder.resolve()) as draft:
        save_model(network, collect_weights(network), source.vocabulary, record, draft)
        if seen := SeenText.read(source.folder):
            seen.write(draft)
        write_card(draft, record, read_scores(source.folder).strip())
