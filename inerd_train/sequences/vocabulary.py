"""Words to token ids: the same way in training, scoring and tagging, and in a type list, a sentence and a mention."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tokenizers import AddedToken, Tokenizer

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import MARKERS, Markers, Tokens

REMEMBERED_WORDS = 2**17
_FUNCTION_WORDS = re.compile("and|any|are|but|for|from|has|its|not|other|such|than|that|the|their|which|who|with")


class Vocabulary:
    """Wraps a transformers tokenizer, to which it adds the three markers if they are missing."""

    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "backend_tokenizer") or tokenizer.eos_token_id is None:
            raise InerdError("The model needs a fast tokenizer (tokenizer.json) with an end-of-sequence token.")
        tokenizer.add_tokens([AddedToken(text, special=True, normalized=False) for text in MARKERS], True)
        self.tokenizer = tokenizer
        self.markers = Markers(*tokenizer.convert_tokens_to_ids(list(MARKERS)))
        self.end: int = tokenizer.eos_token_id
        self.start: int = self.end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        self._reserved = frozenset((*self.markers, self.start, self.end))

        # A private copy, which reads `<CT>` or `<|endoftext|>` in a text as plain characters.
        self._plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._plain.encode_special_tokens = True
        self._plain.no_padding()
        self._plain.no_truncation()
        # Some SentencePiece tokenizers put their own space before a text, and would then write two.
        self._space = " " if self._encode("a b") == self._encode("a") + self._encode(" b") else ""
        self.newline = self._encode("a\n")[-1]
        self.marker_origins = [self.newline, self._encode("a:")[-1], self._encode("a;")[-1]]
        self.word = lru_cache(REMEMBERED_WORDS)(self._word)
        self.is_capitalised = lru_cache(REMEMBERED_WORDS)(lambda token: self.text([token])[:1].isupper())
        self.is_telling = lru_cache(REMEMBERED_WORDS)(self._is_telling)
        self.bare_space = self._encode("a ")[-1]
        """The token of a space alone, with which many tokenizers begin every number."""

    def sentence(self, words: Iterable[str]) -> Tokens:
        return Tokens.of_words(list(map(self.word, words)))

    def phrase(self, text: str) -> list[int]:
        return [token for word in text.split() for token in self.word(word)]

    def text(self, ids: list[int]) -> str:
        return self._plain.decode(ids, skip_special_tokens=False).strip()

    def _is_telling(self, token: int) -> bool:
        """Whether it begins a word with a meaning of its own."""
        text = self.text([token])
        return len(text) > 2 and text.isalpha() and not _FUNCTION_WORDS.fullmatch(text) and self.word(text) == (token,)

    def _encode(self, text: str) -> list[int]:
        return self._plain.encode(text, add_special_tokens=False).ids

    def _word(self, word: str) -> tuple[int, ...]:
        # Tokenizers know composed accents, and refuse the half of a surrogate pair that JSON can hold.
        word = unicodedata.normalize("NFC", word).encode(errors="replace").decode()
        ids = self._encode(self._space + word)
        if not self._reserved.isdisjoint(ids):
            # A Unigram model finds `</s>` among its ordinary pieces.
            ids = [token for character in word for token in self._encode(character) if token not in self._reserved]
        # A normaliser may erase a word, such as a zero-width space. It still needs a place in the sentence.
        return tuple(ids or self._encode(self._space + "?"))
