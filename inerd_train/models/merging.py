"""Turning an adapter into a plain model."""

from dataclasses import replace
from pathlib import Path

from inerd_train.errors import InerdError
from inerd_train.files import atomic
from inerd_train.models.card import read_scores, write_card
from inerd_train.models.source import fetch_model
from inerd_train.models.tokenizer import load_vocabulary
from inerd_train.settings import Precision


def merge_to_folder(
    model: str, output: Path, base_model: str | None, precision: Precision | None, trust_remote_code: bool
) -> None:
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InerdError(f"{output} exists already. Name a new folder.")
    source = fetch_model(model, base_model)
    if not source.base:
        raise InerdError(f"{model} is a whole model already: there is no adapter to merge.")

    import torch

    from inerd_train.models.loading import load_base, load_config
    from inerd_train.models.lora import load_adapter, merge_adapter
    from inerd_train.models.saving import collect_weights, save_model

    stored: Precision = "bf16" if load_config(source, trust_remote_code).dtype == torch.bfloat16 else "float32"
    vocabulary = load_vocabulary(source, trust_remote_code)
    network = load_base(source, vocabulary, precision or stored, None, trust_remote_code)
    load_adapter(network, source.folder)
    merge_adapter(network)
    record = replace(source.record, base=None)
    with atomic(output.resolve()) as draft:
        save_model(network, collect_weights(network), vocabulary, record, draft)
        write_card(draft, record, read_scores(source.folder).strip())
    print(f"Saved the merged model in {output}.")
