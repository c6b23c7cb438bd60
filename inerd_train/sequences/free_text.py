"""Reading an answer that was written without the grammar."""

import math

from inerd_train.sequences.format import Mention, Tokens
from inerd_train.sequences.grammar import Grammar


class FreeWalk:
    """Takes any token, until the model ends or its answer is longer than any valid one or than `room`."""

    def __init__(self, grammar: Grammar, sentence: Tokens, room: int) -> None:
        self._grammar = grammar
        self._sentence = sentence
        self._tokens_left = min(room, grammar.longest_answer(sentence))
        self._entry: list[int] = []
        self._log_prob = 0.0
        self.allowed: list[int] | None = None
        """None, for any token, and empty after the end."""
        self.mentions: list[Mention] = []
        self.inventions: list[tuple[str, int | None]] = []
        """The text of each entry that cannot be placed, with its type if that is a listed one."""

    def advance(self, token: int, log_prob: float = 0.0) -> None:
        ended = token == self._grammar.vocabulary.end
        self._tokens_left -= 1
        self._log_prob += log_prob
        if token == self._grammar.markers.entity:
            self._close_entry()
        elif not ended:
            self._entry.append(token)
        if ended or self._tokens_left == 0:
            if self._entry:
                self.inventions.append((self._grammar.vocabulary.text(self._entry), None))
            self.allowed = []

    def _close_entry(self) -> None:
        grammar, entry, score = self._grammar, self._entry, math.exp(self._log_prob)
        self._entry, self._log_prob = [], 0.0
        cut = entry.index(grammar.markers.type_content) if grammar.markers.type_content in entry else len(entry)
        words, name = entry[:cut], entry[cut + 1 :]
        if grammar.type_first:
            words, name = name, words
        if name not in grammar.type_ids:
            self.inventions.append((grammar.vocabulary.text(entry), None))
        elif place := self._place(words):
            self.mentions.append(Mention(*place, grammar.type_ids.index(name), score))
        else:
            self.inventions.append((grammar.vocabulary.text(words), grammar.type_ids.index(name)))

    def _place(self, ids: list[int]) -> tuple[int, int] | None:
        """The next unused run of words with these ids. A mention out of order is no invention, so look back too."""
        sentence = self._sentence
        cursor = self.mentions[-1].end if self.mentions else 0
        for start in (*range(cursor, sentence.words), *range(cursor)):
            first = sentence.bounds[start]
            if ids and sentence.ids[first : first + len(ids)] == ids and first + len(ids) in sentence.bounds:
                end = sentence.bounds.index(first + len(ids))
                if all(end <= taken.start or taken.end <= start for taken in self.mentions):
                    return start, end
        return None
