"""The grammar of answers: a state machine over token ids, shared by the decoder, the loss and `generate`."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain, pairwise
from typing import Any

import regex

from inerd_train.corpora.corpus import MAX_TYPES
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Format, InOrder, Mention, Naming, Term, Tokens
from inerd_train.sequences.vocabulary import Vocabulary

REJECTION = "none"
DESCRIPTION_SHARE = 0.4
_LOWER_CASE_WORD = regex.compile(r"\p{Ll}{3}")
NO_TERM = -1
TERMS_PER_WORD = 2 * len(Term)  # With their negatives.

# A token leads to the next level, or, if it closes a name, to that type's index.
Trie = dict[int, Any]


class Grammar:
    """The rules for one list of types: the tokens before the sentence, and how an entity is spelled."""

    def __init__(
        self, vocabulary: Vocabulary, format: Format, type_names: Sequence[str], descriptions: Mapping[str, str] = {}
    ) -> None:
        if not 0 < len(type_names) <= MAX_TYPES:
            raise InerdError(f"There must be between 1 and {MAX_TYPES} entity types, not {len(type_names)}.")
        self.vocabulary = vocabulary
        self.markers = markers = vocabulary.markers
        self.type_first = format.order == "type-first"
        self.scans_for_mentions = format.scans_for_mentions
        self.skips, self.nested = format.skips, format.nested
        self.type_names = list(type_names)
        self.type_ids = [vocabulary.phrase(name) for name in type_names]
        self._namings: dict[int, Naming] = {}
        self._meanings = meanings = [vocabulary.phrase(descriptions.get(name, "")) for name in type_names]
        self.rejected = len(type_names) if format.rejects else None
        """The type of a mention that is none of the listed ones."""
        if format.rejects:
            rejection = vocabulary.phrase(REJECTION)
            for index, name in enumerate(type_names):
                if self.type_ids[index][:1] == rejection[:1]:
                    self.type_ids[index] = vocabulary.phrase(f'"{name}"')
            self.type_ids.append(rejection)
            meanings.append([])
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
            for ids, meaning in zip(self.type_ids, meanings, strict=True):
                self.prefix += [*ids, *[markers.type_content] * bool(meaning), *meaning, markers.entity]
            self.prefix.append(vocabulary.newline)
        self.prefix_key = tuple(self.prefix)
        self.entity_overhead = max(map(len, self.type_ids)) + 2
        """The most tokens that an entity takes besides its mention."""

    def naming(self, node: Trie, depth: int) -> list[int]:
        """The tokens that go on with a type's name, of which `depth` have been written."""
        if self.rejected is None or len(node) == 1:
            return list(node)
        if id(node) not in self._namings:
            self._namings[id(node)] = Naming({token: self._blend(token, node[token], depth) for token in node})
        return self._namings[id(node)]

    def _blend(self, token: int, below: Trie | int, depth: int) -> dict[int, float]:
        """A name's first token says little of "academic journal". So its later words and its description count too."""
        if isinstance(below, int):
            return {token: 1.0}
        blend: dict[int, float] = defaultdict(float)
        for index in (types := list(_types_below(below))):
            name = [token, *filter(self.vocabulary.is_telling, self.type_ids[index][depth + 1 :])]
            meaning = list(filter(self.vocabulary.is_telling, self._meanings[index]))
            share = (1 if self._is_code(index) else DESCRIPTION_SHARE) if meaning else 0
            for tokens, weight in (name, 1 - share), (meaning, share):
                for each in tokens:
                    blend[each] += weight / len(tokens) / len(types)
        return blend

    def _is_code(self, index: int) -> bool:
        """Whether a name, such as X1 or ADR, leaves all the telling to its description."""
        is_word = _LOWER_CASE_WORD.search(self.type_names[index])
        return not is_word and not any(map(self.vocabulary.is_telling, self.type_ids[index]))

    def prompt(self, sentence: Tokens) -> list[int]:
        """What follows the prefix and comes before the answer."""
        return [*sentence.ids, self.markers.combine]

    def openings(self, sentence: Tokens) -> list[int]:
        """For each word, where a mention that starts with it begins in `ids`. A bare space would say nothing."""
        ids, bounds, space = sentence.ids, sentence.bounds, self.vocabulary.bare_space
        if not self.skips or space not in ids:
            return bounds[:-1]
        return [first + (ids[first] == space and end - first > 1) for first, end in pairwise(bounds)]

    def answer(self, sentence: Tokens, mentions: Iterable[Mention], decoys: Container[int] = ()) -> list[int]:
        """With skips, a word that looks like the next mention's first is written and skipped. So are the `decoys`."""
        ids, bounds, openings = sentence.ids, sentence.bounds, self.openings(sentence)
        firsts, answer, cursor = [ids[opening] for opening in openings], [], 0
        for mention in [*mentions, None]:
            wanted = firsts[mention.start] if mention else None
            for word in range(cursor, mention.start if mention else sentence.words) if self.skips else ():
                if firsts[word] == wanted or (word in decoys and firsts[word] not in firsts[cursor:word]):
                    answer += [*ids[openings[word] : bounds[word + 1]], self.markers.entity]
                    cursor = word + 1
            if mention:
                words = [*ids[openings[mention.start] : bounds[mention.end]], self.after_mention]
                name = [*self.type_ids[mention.type], self.after_type]
                answer += name + words if self.type_first else words + name
                cursor = self.cursor_after(mention.start, mention.end)
        return [*answer, self.vocabulary.end]

    def cursor_after(self, start: int, end: int) -> int:
        """Where the next mention may start. With nesting that is this one's own start, if a shorter one fits there."""
        return start if self.nested and end - start > 1 else end

    def longest_answer(self, sentence: Tokens) -> int:
        """In tokens: every word, or with nesting every run of words, is an entity of the longest type."""
        flat = len(sentence.ids) + sentence.words * self.entity_overhead
        return flat * (sentence.words**2 if self.nested else 1) + 1

    def read(self, sentence: Tokens, answer: Iterable[int]) -> list[Mention]:
        """The mentions in an answer that follows the grammar, as it has them."""
        walk = Walk(self, sentence)
        for token in answer:
            walk.advance(token)
        return walk.mentions


def _types_below(node: Trie) -> Iterator[int]:
    waiting: list[Trie | int] = [node]
    for below in waiting:  # It grows.
        if isinstance(below, int):
            yield below
        else:
            waiting += below.values()


class Walk:
    """One answer in the making. `allowed` holds the tokens that may come next, and is empty only after the end.

    The tokens alone say where a mention is, and no choice closes a word that the model has not declined:

    - A scan declines each word that it passes, and a mention's first word binds it to the earliest such word left.
    - A softmax declines nothing. Every place that matches stays open, and so do the words before the one taken.
    """

    __slots__ = (
        "_binds", "_covered", "_depth", "_firsts", "_grammar", "_ids", "_log_prob", "_node", "_offered", "_openings",
        "_places", "_sentence", "_span", "_taken", "_type", "_word_at", "allowed", "cursor", "mentions",
    )  # fmt: skip

    def __init__(self, grammar: Grammar, sentence: Tokens, teaching: bool = False) -> None:
        """`teaching` is for a gold answer, which without skips reaches a word's later place only if that stays open."""
        self._grammar = grammar
        self._sentence = sentence
        self._binds = grammar.scans_for_mentions and not teaching
        self._ids = ids = sentence.ids
        self._openings = grammar.openings(sentence)
        self._firsts = [ids[opening] for opening in self._openings]
        self._word_at = {bound: word for word, bound in enumerate(sentence.bounds)}
        self.cursor = 0
        """The word at which the search for the next mention begins."""
        self._taken = 0  # A bit for each word that a flat mention holds.
        self._covered = 0  # The furthest end of any mention.
        self._node: Trie | None = None  # Set while a type is being written.
        self._places: list[tuple[int, int]] = []  # Each match of the open mention: first word, next token.
        self._offered = 0  # The earliest word with the open mention's first token.
        self._span = (0, 0)
        self._type = self._depth = 0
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
                self._enter_type(following, self._depth + 1)
        elif token == grammar.after_mention:
            self._span = next((word, self._word_at[at]) for word, at in self._places if at in self._word_at)
            self._close_entity() if grammar.type_first else self._enter_type(grammar.trie)
        elif token == grammar.markers.entity:  # A skip.
            self.cursor, self._log_prob = self._offered + 1, 0.0
            self._open_entity()
        else:
            self._extend_mention(token)

    @property
    def found(self) -> list[Mention]:
        """The mentions that were not rejected."""
        return [mention for mention in self.mentions if mention.type != self._grammar.rejected]

    def terms(self, slots: Sequence[int]) -> list[int]:
        """For each allowed token, the word term that adds to its logit. Word `i` has its terms at `slots[i]`."""
        if not self._grammar.skips or self._node is not None or len(self.allowed) < 2:
            return [NO_TERM] * len(self.allowed)
        if not self._places:
            starts = [TERMS_PER_WORD * slot for slot in slots[self.cursor : len(self._firsts)]]
            starts[0] += self._start_term(self.cursor)
            return [*starts, NO_TERM]
        ((word, at),), markers = self._places, self._grammar.markers
        following = self._word_at[at]
        goes_on = Term.GOES_ON_TWICE if following < self._covered else Term.GOES_ON
        skip = TERMS_PER_WORD * slots[word] + len(Term) + self._start_term(word)
        known = {markers.type_content: NO_TERM, markers.entity: skip}
        return [known.get(token, TERMS_PER_WORD * slots[following] + goes_on) for token in self.allowed]

    def target(self, token: int, gold: Sequence[Mention]) -> int:
        """The right one among the allowed, where the answer has `token`. A scan aims past any word that is skipped."""
        if not (self._grammar.skips and isinstance(self.allowed, InOrder)):
            return self.allowed.index(token)
        done = len(self.mentions)
        return (gold[done].start if done < len(gold) else len(self._firsts)) - self.cursor

    def unread(self) -> int:
        """The word from which another walk would go on, if this one is cut short. It is always past the first."""
        if self._grammar.nested:
            return max(self.cursor + self._starts_again(self.cursor), 1)
        return max(self.cursor, self._covered, 1)

    def fork_tokens(self) -> list[int]:
        """The allowed tokens that are worth guessing at: all but a skip, which is rare."""
        may_skip = self._grammar.skips and self._node is None and self.allowed[-1] == self._grammar.markers.entity
        return self.allowed[:-1] if may_skip else self.allowed

    def fork(self) -> "Walk":
        twin = copy(self)
        twin.mentions = list(self.mentions)  # The only part that changes in place.
        return twin

    def _starts_again(self, word: int) -> bool:
        return bool(self.mentions) and self.mentions[-1].start == word

    def _start_term(self, word: int) -> Term:
        return Term.STARTS_TWICE if self._starts_again(word) else Term.STARTS

    def _open_words(self) -> Sequence[int]:
        """Those that may start a mention, the first choice among equal ones first."""
        ahead = range(self.cursor, len(self._firsts))
        if self._grammar.skips:
            return ahead
        behind = () if self._grammar.scans_for_mentions else range(self.cursor)
        return [word for word in chain(ahead, behind) if not self._taken >> word & 1]

    def _open_entity(self) -> None:
        end = self._grammar.vocabulary.end
        if not self._open_words():
            self.allowed = [end]
            return
        self._enter_type(self._grammar.trie) if self._grammar.type_first else self._open_mention()
        self.allowed.append(end)

    def _enter_type(self, node: Trie, depth: int = 0) -> None:
        self._node, self._depth = node, depth
        self.allowed = self._grammar.naming(node, depth)

    def _open_mention(self) -> None:
        self._node = None
        self._places = []
        if self._grammar.skips:  # Word terms tell a token's places apart, so each is weighed.
            self.allowed = InOrder(self._firsts[self.cursor :])
            return
        starts = dict.fromkeys(self._firsts[word] for word in self._open_words())
        self.allowed = InOrder(starts) if self._grammar.scans_for_mentions else list(starts)

    def _first_places(self, token: int) -> list[tuple[int, int]]:
        if self._grammar.skips:
            words = [self._firsts.index(token, self.cursor)]
        else:
            words = [word for word in self._open_words() if self._firsts[word] == token]
        if self._binds and len(words) > 1:  # It cannot skip, so it may still say which of several words it means.
            spelling = {word: self._sentence.ids_of(word, word + 1) for word in words}
            words = [word for word in words if word == next(w for w in words if spelling[w] == spelling[word])]
        self._offered = words[0]
        return [(word, self._openings[word] + 1) for word in words]

    def _goes_on(self, start: int, at: int) -> bool:
        """Whether the mention that starts at that word may take the token `at`."""
        if (word := self._word_at.get(at)) is None:
            return True
        if self._starts_again(start):
            return word + 1 < self.mentions[-1].end
        return word < len(self._firsts) and not self._taken >> word & 1

    def _extend_mention(self, token: int) -> None:
        ids, grammar = self._ids, self._grammar
        places = [(word, at + 1) for word, at in self._places if self._goes_on(word, at) and ids[at] == token]
        self._places = places = places or self._first_places(token)
        self.allowed = list(dict.fromkeys([ids[at] for word, at in places if self._goes_on(word, at)]))
        if any(at in self._word_at for _, at in places):
            self.allowed.append(grammar.after_mention)
            if grammar.skips and self._word_at[places[0][1]] == self._offered + 1:
                self.allowed.append(grammar.markers.entity)

    def _close_entity(self) -> None:
        (start, end), grammar = self._span, self._grammar
        self.mentions.append(Mention(start, end, self._type, math.exp(self._log_prob)))
        self._log_prob, self._covered = 0.0, max(self._covered, end)
        if not grammar.nested:
            self._taken |= (1 << end) - (1 << start)
        # A scan has declined only the words before the one that it offered.
        has_passed = grammar.scans_for_mentions and start > self._offered
        self.cursor = self._offered + 1 if has_passed else grammar.cursor_after(start, end)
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
