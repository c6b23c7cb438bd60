"""The grammar for `transformers.generate`: the paper's Algorithm 1."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import LogitsProcessor

from inerd_train.corpora.corpus import Span
from inerd_train.models.network import choice_log_probs
from inerd_train.models.source import fetch_model
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import InOrder
from inerd_train.sequences.grammar import Grammar, Walk

BANNED = -1e4


class GrammarLogitsProcessor(LogitsProcessor):
    """Serves one batch of sentences, under greedy search, sampling or beam search.

    Pass `**processor.inputs()` to `generate`, and its result to `processor.spans`.
    """

    def __init__(self, grammar: Grammar, sentences: Sequence[Sequence[str]], labels: Sequence[str] = ()) -> None:
        self._grammar = grammar
        self._labels = labels or grammar.type_names
        self._sentences = [grammar.vocabulary.sentence(words) for words in sentences]
        self._prompts = [grammar.prefix + grammar.prompt(sentence) for sentence in self._sentences]
        self._width = max(map(len, self._prompts))
        self._walks: dict[tuple[int, tuple[int, ...]], Walk] = {}

    @classmethod
    def from_pretrained(
        cls, model: str | Path, sentences: Sequence[Sequence[str]], types: Mapping[str, str] | None = None
    ) -> "GrammarLogitsProcessor":
        """`types` maps labels to readable names. By default they are the model's own."""
        source = fetch_model(model)
        if not (types := types or source.record.types):
            raise InerdError(f"{model} has not been trained to write entities. Run `inerd finetune` first.")
        return cls(Grammar(source.vocabulary, source.record.format, list(types.values())), sentences, list(types))

    @property
    def max_new_tokens(self) -> int:
        """The longest answer that the grammar allows."""
        return max(map(self._grammar.longest_answer, self._sentences))

    def inputs(self, device: torch.device | str = "cpu") -> dict[str, Tensor]:
        """The prompts, padded on the left."""
        end, width = self._grammar.vocabulary.end, self._width
        ids = [[end] * (width - len(prompt)) + prompt for prompt in self._prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in self._prompts]
        return {"input_ids": torch.tensor(ids, device=device), "attention_mask": torch.tensor(mask, device=device)}

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        beams = len(input_ids) // len(self._sentences)
        earlier, self._walks = self._walks, {}
        allowed: list[list[int]] = []
        for row, answer in enumerate(map(tuple, input_ids[:, self._width :].tolist())):
            sentence = row // beams
            # Beams fork and swap, so a walk is found by its answer so far, and replayed if another beam took it.
            walk = earlier.pop((sentence, answer[:-1]), None) if answer else None
            unread = answer[-1:] if walk else answer
            walk = self._walks[sentence, answer] = _follow(walk or self._walk(sentence), unread)
            allowed.append(walk.allowed or [self._grammar.vocabulary.end])
        return _constrained(scores, allowed)

    def spans(self, sequences: Tensor) -> list[list[Span]]:
        """The entities in each sequence that `generate` returned, with offsets in words."""
        copies = len(sequences) // len(self._sentences)
        answers = sequences[:, self._width :].tolist()
        walks = [_follow(self._walk(row // copies), answer) for row, answer in enumerate(answers)]
        return [[Span(m.start, m.end, self._labels[m.type]) for m in walk.mentions] for walk in walks]

    def _walk(self, sentence: int) -> Walk:
        return Walk(self._grammar, self._sentences[sentence])


def _constrained(scores: Tensor, allowed: list[list[int]]) -> Tensor:
    """The log-probabilities that the decoder gives the allowed tokens, and -inf for all others."""
    places = [(row, column, token) for row, tokens in enumerate(allowed) for column, token in enumerate(tokens)]
    rows, columns, tokens = torch.tensor(places, device=scores.device).T
    logits = scores.new_full((len(allowed), max(map(len, allowed))), -torch.inf)
    # Another processor may have banned a token, and -inf would read as padding.
    logits[rows, columns] = scores[rows, tokens].clamp(min=BANNED)
    in_order = torch.tensor([isinstance(each, InOrder) for each in allowed], device=scores.device)
    constrained = torch.full_like(scores, -torch.inf)
    constrained[rows, tokens] = choice_log_probs(logits, in_order)[rows, columns]
    return constrained


def _follow(walk: Walk, tokens: Sequence[int]) -> Walk:
    """Padding, and the dead beams that fill a beam search, end the walk."""
    for token in tokens:
        if token in walk.allowed:
            walk.advance(token)
        else:
            walk.allowed = []
    return walk
