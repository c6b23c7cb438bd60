"""Raw text into sentences and words, cut as the training corpora are."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import regex
import sentencex

Place = tuple[int, int]

# Both in characters. Text is split a passage at a time, so time is linear and memory flat whatever it holds.
LONGEST_PASSAGE = 20_000
# A longer run, such as base64, becomes several words.
LONGEST_WORD = 200

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]"
_MARK = r"[\p{M}\u00ad\u200c\u200d\u2060]"
_LETTER = rf"[[\p{{L}}\p{{Nd}}]--{_UNSPACED}]"
_CLITIC = rf"(?i:n['\u2019]t|['\u2019](?:s|re|ve|ll|d|m))(?!{_LETTER})"
_HYPHENS = r"\-\u2010\u2011"
_WORD = regex.compile(
    rf"""
      (?:https?://|www\.)[!#-&*-;=?-~]{{0,{LONGEST_WORD}}}[A-Za-z0-9/]
    | (?<={_LETTER}{_MARK}?){_CLITIC}                                       # Smith 's, do n't
    | (?:(?<!{_LETTER})[@\#])?{_LETTER}
      (?: (?!{_CLITIC})
          (?: {_LETTER} | {_MARK}
            | [{_HYPHENS}'\u2019&@_]{_LETTER}                               # Jean-Paul, O'Neill, AT&T
            | \.(?!\p{{Lu}}\p{{Ll}}){_LETTER}                               # U.S, 3.5, example.org
            | (?<=\d)[,:/]\d                                                # 1,000 12:30 1/2
          )
      )*+
    | \.{{2,9}} | -{{2,9}} | `` | ''
    | (?=[^\s\p{{Cc}}\p{{Cf}}])\X                                           # a sign, an emoji, a Chinese character
    """,
    regex.VERBOSE | regex.VERSION1,
)
_WORD_PART = regex.compile(_WORD.pattern.replace(_HYPHENS, ""), _WORD.flags)
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)+\p{L}")

# Most line breaks only wrap a sentence. These end one.
_LAST_LINE = regex.compile(
    r"""
      \n(?=[^\S\n]*\n) | [\f\u2029]                                         # a blank line, a page, a paragraph
    | \n(?=[^\S\n]*(?:[-*\u2022]|\#+|\d\d?[.)])[ ])                         # before an item of a list
    | \n(?<=^(?:(?!\b\p{Ll})[^\n]){1,40}\n)(?![^\S\n]*\p{Ll})               # after a heading or a name
    | \n(?<=[^\n]{200}\n)                                                   # after a line that nobody wrapped
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# sentencex never ends a sentence inside quotes or brackets, and the corpora do.
_HIDDEN = regex.compile(r"""[^\S ]|[\p{Cs}\p{Ps}\p{Pe}\p{Pi}\p{Pf}"`]|\B'|'\B""")
_CLOSERS = regex.compile(r"""[\p{Pe}\p{Pf}"']*""")
_LAST_SPACE = regex.compile(r"(?r)\s")


def split_text(text: str, keep_whole: Sequence[Place] = (), split_hyphens: bool = False) -> Iterator[list[Place]]:
    """Yield each sentence as its words' (start, end) offsets in characters.

    No sentence ends inside a `keep_whole` range, and words are cut at the edges of those ranges.
    "London-based" is one word, or with `split_hyphens` three.
    """
    edges = sorted({edge for place in keep_whole for edge in place})
    waiting = sorted(keep_whole, reverse=True)
    start = kept_until = 0
    for end in (first + end for first, last in passages(text) for end in _sentence_ends(text[first:last])):
        while waiting and waiting[-1][0] < end:
            kept_until = max(kept_until, waiting.pop()[1])
        if end < min(kept_until, len(text)):
            continue
        if words := _words(text, start, end, _WORD_PART if split_hyphens else _WORD):
            yield _cut(words, edges) if edges else words
        start = end


def passages(text: str) -> Iterator[Place]:
    """Cut a text between sentences into parts that split alone as they do in the whole. An empty text has one."""
    start = 0
    while len(text) - start > LONGEST_PASSAGE:
        ahead = text[start : start + LONGEST_PASSAGE]
        # What follows could undo the last few sentence ends.
        ends = [end for end in _sentence_ends(ahead) if 0 < end < LONGEST_PASSAGE * 0.9]
        if not ends:
            space = _LAST_SPACE.search(ahead)
            ends = [space.end() if space else LONGEST_PASSAGE]
        yield start, start + ends[-1]
        start += ends[-1]
    yield start, len(text)


def _sentence_ends(passage: str) -> list[int]:
    lines = passage.replace("\r\n", " \n").replace("\r", "\n")
    ends = {len(passage), *(line.end() for line in _LAST_LINE.finditer(lines))}
    for sentence in sentencex.get_sentence_boundaries("en", _HIDDEN.sub(" ", passage)):
        end = sentence["start_index"] + len(sentence["text"].rstrip())
        ends.add(_CLOSERS.match(passage, end).end())
    return sorted(ends)


def _words(text: str, start: int, end: int, pattern: regex.Pattern) -> list[Place]:
    sentence = text[start:end]
    words: list[Place] = []
    found = list(pattern.finditer(sentence))
    for word in found:
        first, last = start + word.start(), start + word.end()
        if word[0] == "." and words and words[-1][1] == first:
            before = text[words[-1][0] : first]
            if _INITIALS.fullmatch(before) or (word is not found[-1] and _is_abbreviation(before)):
                first = words.pop()[0]
        while last - first > LONGEST_WORD:
            words.append((first, first + LONGEST_WORD))
            first += LONGEST_WORD
        words.append((first, last))
    return words


@lru_cache(maxsize=4096)
def _is_abbreviation(word: str) -> bool:
    return word.isalpha() and len(sentencex.segment("en", f"Ask {word}. Smith about it")) == 1


def _cut(words: list[Place], edges: list[int]) -> list[Place]:
    return [
        piece
        for start, end in words
        for piece in pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end])
    ]
