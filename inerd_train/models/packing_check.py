"""Refusing a model that would give wrong results on packed rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from inerd_train.models.attention import PACKED_ATTENTION
from inerd_train.models.network import Network
from inerd_train.runtime.device import attention_kernels
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import DecodingPrecision
from inerd_train.sequences.packing import Piece, Row, pack
from inerd_train.sequences.vocabulary import Vocabulary

# Relative error of the logits. Rounding stays well below these, and a leak between sentences is well above.
TOLERANCE = {"float32": 2e-3, "bf16": 0.2, "int8": 0.3}


def _probe(network: Network, vocabulary: Vocabulary) -> tuple[Row, list[int]]:
    """A row that reads the second of two sentences behind one list, and that sentence alone with the list."""
    prefix, other, own = (
        vocabulary.sentence(text.split()).ids[:8]
        for text in ("names of people", "It rained in Oslo all of last week", "Ada moved to Paris in May")
    )
    prefix = [vocabulary.start, *prefix]
    shared = range(len(prefix))
    other_slots = range(shared.stop, shared.stop + len(other))
    own_slots = range(other_slots.stop, other_slots.stop + len(own))
    pieces = [Piece(prefix, shared), Piece(other, other_slots, shared), Piece(own, own_slots, shared)]
    return pack(pieces, own_slots, None, network.markers), prefix + own


def _median_error(network: Network, logits: Tensor, reference: Tensor) -> float:
    columns = min(*network.markers, reference.shape[1])
    logits, reference = (each[:, :columns].float() for each in (logits, reference))
    logits, reference = (each - each.mean(1, keepdim=True) for each in (logits, reference))
    # A leak moves every token. Rounding can throw a single one far off, on either side of the comparison.
    return float(((logits - reference).norm(dim=1) / reference.norm(dim=1)).quantile(0.5))


@torch.no_grad()
def packing_error(network: Network, vocabulary: Vocabulary, forward: Callable[[Row], Tensor]) -> float:
    """How far a packed sentence's median token is from the logits that the unchanged model gives it alone."""
    (row, ids), lm = _probe(network, vocabulary), network.lm
    packed = forward(row)
    # Eager attention is the reference that has every feature of a model, such as capped scores.
    lm.config._attn_implementation = "eager" if hasattr(lm.config, "attn_logit_softcapping") else "sdpa"
    try:
        with attention_kernels(packed.device):
            alone = lm(torch.tensor([ids], device=packed.device), use_cache=False).logits[0, -len(packed) :]
    finally:
        lm.config._attn_implementation = PACKED_ATTENTION
    return _median_error(network, packed, alone)


def check_packing(network: Network, vocabulary: Vocabulary, forward: Callable[[Row], Tensor] | None = None) -> float:
    """Return the packing error, or refuse the model. `forward` is the DeepSpeed engine, where there is one."""
    config = network.lm.config
    refusal = f"This {config.model_type} model cannot read several sentences in one row, because"
    advice = "Use a model like GPT-2, GPT-NeoX, Falcon without ALiBi, Llama, Mistral or Qwen2."
    if getattr(config, "alibi", False):
        raise InerdError(f"{refusal} ALiBi counts distances along the row. {advice}")
    network.eval()
    try:
        error = packing_error(network, vocabulary, forward or network)
    except (TypeError, ValueError, KeyError, AttributeError) as failure:
        raise InerdError(f"{refusal} it does not take a custom attention function ({failure}). {advice}") from failure
    if network.attending_layers < config.num_hidden_layers:
        raise InerdError(f"{refusal} some layers are recurrent or have attention code of their own. {advice}")
    if not error <= TOLERANCE[network.precision]:
        if network.precision == "bf16":
            advice = f"Try --precision float32. {advice}"
        raise InerdError(f"{refusal} its logits then differ from a single sentence's by {error:.1%}. {advice}")
    return error


@contextmanager
def keeping_logits(network: Network, vocabulary: Vocabulary, precision: DecodingPrecision) -> Iterator[None]:
    """Refuse a frozen model if the faster layers that the block gives it compute something else."""
    row, _ = _probe(network, vocabulary)
    before = network(row)
    yield
    if not (error := _median_error(network, network(row), before)) <= TOLERANCE[precision]:
        advice = "Use a model like GPT-2, Llama or Qwen2." if precision == "float32" else "Try --precision float32."
        raise InerdError(
            f"In {precision}, this {network.lm.config.model_type} model's logits are off by {error:.1%}. {advice}"
        )
