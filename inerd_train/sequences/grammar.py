"""The grammar of answers: a state machine over token ids, shared by the decoder, the loss and `generate`."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Format, InOrder, Mention, Tokens
from inerd_train.sequences.vocabulary import Vocabulary

MAX_TYPES = 1000

# A token leads to the next level, or, if it closes a name, to that type's index.
Trie = dict[int, Any]


class Grammar:
    """The rules for one list of types: the tokens before the sentence, and how an entity is spelled."""

    def __init__(self, vocabulary: Vocabulary, format: Format, type_names: Sequence[str]) -> None:
        if not 0 < len(type_names) <= MAX_TYPES:
            raise InerdError(f"There must be between 1 and {MAX_TYPES} entity types, not {len(type_names)}.")
        self.vocabulary = vocabulary
        self.markers = markers = vocabulary.markers
        self.type_first = format.order == "type-first"
        self.scans_for_mentions = format.scans_for_mentions
        self.type_names = list(type_names)
        self.type_ids = [vocabulary.sentence(name.split()).ids for name in type_names]
        self.after_type, self.after_mention = markers.entity, markers.type_content
        if self.type_first:
            self.after_type, self.after_mention = self.after_mention, self.after_type

        self.trie: Trie = {}
        for index, ids in enumerate(self.type_ids):
            if not ids:
                raise InerdError("An entity type has an empty name.")
            node = self.trie
            for token in ids:
                node = node.setdefault(token, {})
            if (twin := node.setdefault(self.after_type, index)) != index:
                raise InerdError(f"The types {type_names[twin]!r} and {type_names[index]!r} read the same. Rename one.")

        self.prefix = [vocabulary.start]
        if format.type_list:
            self.prefix += [token for ids in self.type_ids for token in (*ids, markers.entity)]
            self.prefix.append(vocabulary.newline)
        self.prefix_key = tuple(self.prefix)
        self.entity_overhead = max(map(len, self.type_ids)) + 2
        """The most tokens that an entity takes besides its mention."""

    def prompt(self, sentence: Tokens) -> list[int]:
        """What follows the prefix and comes before the answer."""
        return [*sentence.ids, self.markers.combine]

    def answer(self, sentence: Tokens, mentions: Iterable[Mention]) -> list[int]:
        ids: list[int] = []
        for mention in mentions:
            words = [*sentence.ids_of(mention.start, mention.end), self.after_mention]
            name = [*self.type_ids[mention.type], self.after_type]
            ids += name + words if self.type_first else words + name
        return [*ids, self.vocabulary.end]

    def longest_answer(self, sentence: Tokens) -> int:
        """In tokens: every word is an entity of the longest type."""
        return len(sentence.ids) + sentence.words * self.entity_overhead + 1

    def read(self, sentence: Tokens, answer: Iterable[int]) -> list[Mention]:
        """The mentions in an answer that follows the grammar."""
        walk = Walk(self, sentence)
        for token in answer:
            walk.advance(token)
        return walk.mentions


class Walk:
    """One answer in the making. `allowed` holds the tokens that may come next, and is empty only after the end."""

    __slots__ = (
        "_cursor", "_first_tokens", "_grammar", "_ids", "_log_prob", "_node", "_places", "_sentence", "_span",
        "_type", "_word_at", "allowed", "mentions",
    )  # fmt: skip

    def __init__(self, grammar: Grammar, sentence: Tokens) -> None:
        self._grammar = grammar
        self._sentence = sentence
        self._ids = ids = sentence.ids
        self._first_tokens = [ids[bound] for bound in sentence.bounds[:-1]]
        self._word_at = {bound: word for word, bound in enumerate(sentence.bounds)}
        self._cursor = 0  # The first word that a mention may still start at.
        self._node: Trie | None = None  # Set while a type is being written.
        self._places: list[tuple[int, int]] = []  # Each match of the open mention: first word, next token.
        self._span = (0, 0)
        self._type = 0
        self._log_prob = 0.0
        self.allowed: list[int] = []
        self.mentions: list[Mention] = []
        self._open_entity()

    def advance(self, token: int, log_prob: float = 0.0) -> None:
        """Take one of the allowed tokens. A mention's score is the product of its tokens' probabilities."""
        grammar = self._grammar
        self._log_prob += log_prob
        if token == grammar.vocabulary.end:
            self.allowed = []
        elif self._node is not None:
            following = self._node[token]
            if token == grammar.after_type:
                self._type = following
                self._open_mention() if grammar.type_first else self._close_entity()
            else:
                self._enter_type(following)
        elif token == grammar.after_mention:
            self._span = next((word, self._word_at[at]) for word, at in self._places if at in self._word_at)
            self._close_entity() if grammar.type_first else self._enter_type(grammar.trie)
        else:
            self._extend_mention(token)

    def fork(self) -> "Walk":
        twin = copy(self)
        twin.mentions = list(self.mentions)  # The only part that changes in place.
        return twin

    def _open_entity(self) -> None:
        end = self._grammar.vocabulary.end
        if self._cursor == len(self._first_tokens):
            self.allowed = [end]
            return
        self._enter_type(self._grammar.trie) if self._grammar.type_first else self._open_mention()
        self.allowed.append(end)

    def _enter_type(self, node: Trie) -> None:
        self._node = node
        self.allowed = list(node)

    def _open_mention(self) -> None:
        self._node = None
        self._places = []
        starts = dict.fromkeys(self._first_tokens[self._cursor :])
        self.allowed = InOrder(starts) if self._grammar.scans_for_mentions else list(starts)

    def _extend_mention(self, token: int) -> None:
        ids, length = self._ids, len(self._ids)
        if self._places:
            places = [(word, at + 1) for word, at in self._places if at < length and ids[at] == token]
        else:
            bounds, firsts = self._sentence.bounds, self._first_tokens
            places = [(word, bounds[word] + 1) for word in range(self._cursor, len(firsts)) if firsts[word] == token]
        self._places = places
        self.allowed = list(dict.fromkeys([ids[at] for _, at in places if at < length]))
        if any(at in self._word_at for _, at in places):
            self.allowed.append(self._grammar.after_mention)

    def _close_entity(self) -> None:
        start, self._cursor = self._span
        self.mentions.append(Mention(start, self._cursor, self._type, math.exp(self._log_prob)))
        self._log_prob = 0.0
        self._open_entity()


class FreeWalk:
    """An answer written without the grammar. It takes any token, until the model ends or fills the room."""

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
