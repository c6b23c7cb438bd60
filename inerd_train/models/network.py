"""A language model that reads packed rows and scores only what is asked for."""

from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, logsigmoid, pad

from inerd_train.models.attention import PACKED_ATTENTION, KeyValueSlots, Layout, select_rows
from inerd_train.models.layers import GatedLayer, decoder_layers, fuse_layers
from inerd_train.models.tiles import to_device
from inerd_train.models.word_terms import WordTerms, chosen_terms, term_table
from inerd_train.runtime.settings import Precision
from inerd_train.sequences.format import Markers
from inerd_train.sequences.grammar import TERMS_PER_WORD
from inerd_train.sequences.packing import Choices, Row

DEFAULT_CONTEXT = 2048


def context_length(config: Any) -> int:
    """The most tokens in a sequence. It stays within any sliding window, since packed attention has none."""
    limits = [getattr(config, name, None) for name in ("max_position_embeddings", "sliding_window")]
    return min((limit for limit in limits if limit), default=DEFAULT_CONTEXT)


class Network(nn.Module):
    """A transformers model with the three markers.

    The markers' rows are parameters of their own, and join the model's matrices only when it is saved.
    So they train under LoRA with no copy of a matrix, and a sharded model never has to be resized.
    """

    def __init__(self, lm: Any, markers: Markers, inputs: Tensor, outputs: Tensor | None) -> None:
        """`outputs` is None where the head is tied to the embeddings."""
        super().__init__()
        lm.config._attn_implementation = PACKED_ATTENTION
        fuse_layers(lm)
        self.lm = lm
        self.markers = markers
        self.context = context_length(lm.config)
        self.marker_inputs = nn.Parameter(inputs)
        self.marker_outputs = None if outputs is None else nn.Parameter(outputs)
        self.word_terms: WordTerms | None = None
        self._sparse = self._lean = False
        self.attending_layers = 0
        """How many layers used the packed attention in the last pass."""

    def use_sparse_gradients(self) -> None:
        """Give the embeddings and the head gradients for just the rows that a step touches. ZeRO cannot take those."""
        self._sparse = self.lm.get_input_embeddings().sparse = True

    def add_word_terms(self, folder: Path | None = None) -> None:
        """Those saved in `folder`, or new ones that are all zero."""
        width = self.marker_inputs.shape[1]
        self.word_terms = (WordTerms.load(folder, width) if folder else WordTerms(width)).to(self.marker_inputs)

    def finish_only_what_is_read(self) -> None:
        """Most tokens give the last layer only their keys and values, so its feed-forward part can pass them by."""
        last = decoder_layers(self.lm)[-1]
        owner, name = (
            (last, "feed_forward") if isinstance(last, GatedLayer) else (getattr(last, "mlp", None), "forward")
        )
        if owner is None or list(signature(getattr(owner, name)).parameters)[1:]:
            return
        whole = getattr(owner, name)

        def on_read_tokens(states: Tensor) -> Tensor:
            finished = whole(states.index_select(1, self._read))
            return torch.zeros_like(states).index_copy_(1, self._read, finished)

        setattr(owner, name, on_read_tokens)
        self._lean = True

    @property
    def precision(self) -> Precision:
        return "bf16" if self.marker_inputs.dtype == torch.bfloat16 else "float32"

    def forward(self, row: Row, cache: KeyValueSlots | None = None, with_terms: bool = False) -> Any:
        """Float32 logits for each of the row's reads: over all tokens, or normalised over its choices and padded.

        `with_terms` adds the terms of the row's words, or None for a model that has none.
        """
        device = self.marker_inputs.device
        layout = Layout(row, device, cache)
        # The layout rides on the positions, the one argument that every family hands down to its attention.
        positions: Any = to_device(row.positions[None], device)
        positions.packed_layout = layout
        if self._lean:
            self._read = to_device(np.union1d(row.reads, row.words.ends), device)
        embedded = self._embed(row, device)[None]
        hidden = self.lm.base_model(inputs_embeds=embedded, position_ids=positions, use_cache=False)[0].squeeze(0)
        self.attending_layers = len(layout.layers)
        terms, table = self._word_terms(hidden, row, cache)
        hidden = hidden.index_select(0, to_device(row.reads, device))
        marker_rows = self.marker_inputs if self.marker_outputs is None else self.marker_outputs
        marker_logits = linear(hidden.float(), marker_rows.float())
        if row.choices is None:
            logits = self._score_all(hidden, marker_logits)
        else:
            logits = self._score_choices(hidden, marker_logits, row.choices, table)
        return (logits, terms) if with_terms else logits

    def _word_terms(self, hidden: Tensor, row: Row, cache: KeyValueSlots | None) -> tuple[Tensor | None, Tensor | None]:
        """The terms of this row's words, and by slot those of all words that it may choose."""
        if self.word_terms is None:
            return None, None
        ends, slots, opens, repeats = (to_device(array, hidden.device) for array in row.words)
        terms = self.word_terms(hidden.index_select(0, ends), opens)
        if cache is not None:
            return terms, cache.store(self.word_terms, slots, term_table(terms, repeats))[0]
        return terms, terms.new_zeros(len(hidden), TERMS_PER_WORD).index_copy(0, slots, term_table(terms, repeats))

    def _embed(self, row: Row, device: torch.device) -> Tensor:
        table = self.lm.get_input_embeddings()
        is_marker = row.ids[:, None] == self.markers
        places, kinds = (to_device(indices.copy(), device) for indices in is_marker.nonzero())
        words = table(to_device(row.ids * ~is_marker.any(1), device))
        markers = select_rows(self.marker_inputs, kinds) * getattr(table, "embed_scale", 1)
        return words.index_copy(0, places, markers.to(words.dtype))

    def _score_all(self, hidden: Tensor, marker_logits: Tensor) -> Tensor:
        logits = self.lm.get_output_embeddings()(hidden).float()
        logits = pad(logits, (0, max(0, max(self.markers) + 1 - logits.shape[1])), value=-torch.inf)
        logits[:, list(self.markers)] = marker_logits
        return logits

    def _score_choices(self, hidden: Tensor, marker_logits: Tensor, choices: Choices, terms: Tensor | None) -> Tensor:
        head = self.lm.get_output_embeddings()
        words = to_device(choices.words, hidden.device)
        if hasattr(head.weight, "ds_id"):  # ZeRO-3 gathers a weight only inside its owner's forward.
            word_logits = head(hidden).index_select(1, words).float()
        else:
            bias = None if head.bias is None else head.bias[words].float()
            word_logits = linear(hidden.float(), embedding(words, head.weight, sparse=self._sparse).float(), bias)
        logits = pad(torch.cat([marker_logits, word_logits], 1), (1, 0), value=-torch.inf)
        if choices.blends:
            columns, weights, owners = (to_device(array, hidden.device) for array in choices.blends)
            sums = logits.new_zeros(len(logits), choices.blends.owners[-1] + 1)
            logits = torch.cat([logits, sums.index_add(1, owners, logits.index_select(1, columns) * weights)], 1)
        picks, in_order = (to_device(array, hidden.device) for array in (choices.picks, choices.in_order))
        logits = logits.gather(1, picks)
        if terms is not None:
            logits = logits + chosen_terms(terms, to_device(choices.terms, hidden.device))
        return choice_log_probs(logits, in_order)


def choice_log_probs(logits: Tensor, in_order: Tensor) -> Tensor:
    """Log-probabilities of the allowed tokens. A row holds one place's logits, padded with -inf. Most take a softmax.

    A row that is `in_order` holds the words that may start a mention, as they stand in the sentence, then the end.
    Each word in turn is taken with the probability that it has against the end alone, and the end gets what is left.
    Under a softmax, a model also has to learn which of several entities comes first, and often skips one.
    """
    allowed = ~logits.isneginf()
    last = allowed.sum(1, keepdim=True) - 1
    is_word = torch.arange(logits.shape[1], device=logits.device) < last
    margins = torch.where(is_word, logits - logits.gather(1, last), 0)
    passed = logsigmoid(-margins)
    scanned = passed.cumsum(1) - passed + logsigmoid(margins) * is_word
    return torch.where(in_order[:, None] & allowed, scanned, logits.log_softmax(1))
