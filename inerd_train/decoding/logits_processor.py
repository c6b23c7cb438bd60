"""The grammar for `transformers.generate`: the paper's Algorithm 1."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LogitsProcessor

from inerd_train.corpora.corpus import Span
from inerd_train.decoding.wanted_types import choose_types
from inerd_train.models.network import choice_log_probs
from inerd_train.models.source import ModelSource, fetch_model
from inerd_train.models.tiles import to_device
from inerd_train.models.word_terms import WordTerms, chosen_terms, term_table
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import InOrder, Mention, Naming
from inerd_train.sequences.grammar import NO_TERM, Grammar, Walk
from inerd_train.sequences.packing import Piece, pack

BANNED = -1e4


class GrammarLogitsProcessor(LogitsProcessor):
    """Serves one batch of sentences, under greedy search, sampling or beam search.

    Pass `**processor.inputs()` to `generate`, and its result to `processor.spans`.
    """

    def __init__(
        self,
        grammar: Grammar,
        sentences: Sequence[Sequence[str]],
        labels: Sequence[str] = (),
        scorers: tuple[Any, WordTerms] | None = None,
    ) -> None:
        """`scorers` are the transformers model and the word terms, if it has them."""
        self._grammar = grammar
        self._labels = labels or grammar.type_names
        self._sentences = [grammar.vocabulary.sentence(words) for words in sentences]
        self._prompts = [grammar.prefix + grammar.prompt(sentence) for sentence in self._sentences]
        self._width = max(map(len, self._prompts))
        self._walks: dict[tuple[int, tuple[int, ...]], Walk] = {}
        self._first_words = [0, *accumulate(len(sentence.bounds) for sentence in self._sentences)]
        self._terms = self._word_terms(*scorers) if scorers else torch.zeros(1)

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path,
        sentences: Sequence[Sequence[str]],
        types: Mapping[str, str] | None = None,
        lm: Any = None,
        descriptions: Mapping[str, str] = {},
    ) -> "GrammarLogitsProcessor":
        """`types` maps labels to readable names, by default the model's own, and `descriptions` those names to text.

        Word terms need a pass over the prompts. `lm` is the model for it, if you have loaded it already.
        """
        source = fetch_model(model)
        if not source.record.stages and not types:
            raise InerdError(f"{model} has not been trained to write entities. Run `inerd finetune` first.")
        if not types:
            listed, labels, learnt = choose_types(source.record, None)
            types = {labels[name]: name for name in listed}
            descriptions = {name: learnt[name] for name in listed if name in learnt} | dict(descriptions)
        if unlisted := [name for name in descriptions if name not in types.values()]:
            raise InerdError(f"{unlisted[0]!r} has a description, but the types are {', '.join(types.values()):.300}.")
        grammar, scorers = Grammar(source.vocabulary, source.record.format, list(types.values()), descriptions), None
        if grammar.skips:
            lm = _plain_model(source) if lm is None else lm
            scorers = lm, WordTerms.load(source.folder, lm.get_input_embeddings().weight.shape[1])
        return cls(grammar, sentences, list(types), scorers)

    @torch.no_grad()
    def _word_terms(self, lm: Any, head: WordTerms) -> Tensor:
        """A logits processor sees no hidden states, so it gets them itself."""
        inputs = self.inputs(lm.device)
        positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        options = {"use_cache": False, "output_hidden_states": True, "logits_to_keep": 1}
        hidden = lm(**inputs, position_ids=positions, **options).hidden_states[-1].flatten(0, 1)
        pieces = []
        for sentence in self._sentences:  # Padding and the list, then the prompt.
            prompt, before = self._grammar.prompt(sentence), range(self._width - len(sentence.ids) - 1)
            pieces += [Piece(before, before), Piece(prompt, range(len(prompt)), (), sentence.bounds)]
        words = pack(pieces, [], None, self._grammar.markers).words
        ends, _, opens, repeats = (to_device(array, lm.device) for array in words)
        return term_table(head.to(hidden)(hidden[ends], opens), repeats)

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
        terms: list[list[int]] = []
        for row, answer in enumerate(map(tuple, input_ids[:, self._width :].tolist())):
            sentence = row // beams
            # Beams fork and swap, so a walk is found by its answer so far, and replayed if another beam took it.
            walk = earlier.pop((sentence, answer[:-1]), None) if answer else None
            unread = answer[-1:] if walk else answer
            walk = self._walks[sentence, answer] = _follow(walk or self._walk(sentence), unread)
            allowed.append(walk.allowed or [self._grammar.vocabulary.end])
            terms.append(walk.terms(range(*self._first_words[sentence : sentence + 2])) or [NO_TERM])
        return _constrained(scores, allowed, terms, self._terms)

    def spans(self, sequences: Tensor) -> list[list[Span]]:
        """The entities in each sequence that `generate` returned, with offsets in words."""
        copies = len(sequences) // len(self._sentences)
        answers = sequences[:, self._width :].tolist()
        walks = [_follow(self._walk(row // copies), answer) for row, answer in enumerate(answers)]
        return [
            [Span(m.start, m.end, self._labels[m.type]) for m in sorted(walk.found, key=Mention.order)]
            for walk in walks
        ]

    def _walk(self, sentence: int) -> Walk:
        return Walk(self._grammar, self._sentences[sentence])


def _plain_model(source: ModelSource) -> Any:
    if not source.base:
        return source.load(AutoModelForCausalLM, use_kernels=False)
    from peft import AutoPeftModelForCausalLM

    return source.load(AutoPeftModelForCausalLM, use_kernels=False)


def _constrained(scores: Tensor, allowed: list[list[int]], terms: list[list[int]], table: Tensor) -> Tensor:
    """The log-probabilities that the decoder gives the allowed tokens, and -inf for all others."""
    places = [
        (row, column, token, term)
        for row, choices in enumerate(zip(allowed, terms, strict=True))
        for column, (token, term) in enumerate(zip(*choices, strict=True))
    ]
    rows, columns, tokens, indices = torch.tensor(places, device=scores.device).T
    logits = scores.new_full((len(allowed), max(map(len, allowed))), -torch.inf)
    # Another processor may have banned a token, and -inf would read as padding.
    logits[rows, columns] = scores[rows, tokens].clamp(min=BANNED) + chosen_terms(table.to(scores), indices)
    for row, names in enumerate(allowed):
        if isinstance(names, Naming):
            parts = scores[row, names.tokens].clamp(min=BANNED) * scores.new_tensor(names.weights)
            owners = torch.tensor(names.owners, device=scores.device)
            logits[row, : len(names)] = scores.new_zeros(len(names)).index_add(0, owners, parts)
    in_order = torch.tensor([isinstance(each, InOrder) for each in allowed], device=scores.device)
    chances, constrained = choice_log_probs(logits, in_order)[rows, columns], torch.full_like(scores, -torch.inf)
    # A token that starts several words gets the likeliest one's.
    constrained.view(-1).scatter_reduce_(0, rows * scores.shape[1] + tokens, chances, "amax")
    return constrained


def _follow(walk: Walk, tokens: Sequence[int]) -> Walk:
    """Padding, and the dead beams that fill a beam search, end the walk."""
    for token in tokens:
        if token in walk.allowed:
            walk.advance(token)
        else:
            walk.allowed = []
    return walk
