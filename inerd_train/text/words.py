"""Raw text into sentences and words, cut as the training corpora are."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, compress, islice, pairwise

import regex
import sentencex

Place = tuple[int, int]
Cuts = tuple[str, ...]
"""Where words are cut more finely than usual: any of hyphens, apostrophes, punctuation, digits and characters."""
LineEnds = Callable[[str], Iterable[int]]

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
# Most English sentences need none of those rules, and Python's own engine cuts them three times as fast.
_PLAIN_SENTENCE = re.compile(r"(?:[ \n]++|[A-Za-z0-9]{1,200}+(?![A-Za-z0-9])|[,;:](?![0-9/])|[!?()])*+\.?[ \n]*+")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+|\S")
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)+\p{L}")

_INNER_CUTS = {
    "apostrophes": r"(?<=\w)(?=['\u2019]\w)|(?<=\w['\u2019])(?=\w)",
    "punctuation": r"(?=[.,:/&@_#])|(?<=[.,:/&@_#])",
    "digits": r"(?<=\d)(?=\p{L})|(?<=\p{L})(?=\d)",
    "characters": r"\X",
}

# These end a sentence wherever they stand. Other line breaks do unless they wrap one.
_LAYOUT = regex.compile(
    r"""
      \n(?=[^\S\n]*\n) | [\t\f\u2029] | (?<!\S)\|(?!\S)                      # a blank line, a tab, a page, a cell
    | \n(?=[^\S\n]*(?:[-*\u2022|]|\#+|\d\d?[.)])[ ])                        # before an item, a row or a heading
    | \n(?<=^\#+[ ][^\n]{1,200}\n) | (?<=^\|[^\n]{0,2000})\|                # after a heading; a table's cell
    | \n(?<=^(?:(?!\b\p{Ll}{4})[^\n]){1,40}(?<!\b\p{Ll}+[ ]?)\n)(?<=^\P{Ll}[^\n]*\n)(?![^\S\n]*\p{Ll})  # a title
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_PARAGRAPH = regex.compile(r"(?m)^[^\S\n]*+\S[^\n]*+(?:\n[^\S\n]*+\S[^\n]*+)++")
_FULL_STOP = regex.compile(r"""[.!?:;\u3002][\p{Pe}\p{Pf}"']*$""")
_UNFINISHED = regex.compile(r"(?:[,&]|\b(?:a|an|the|of|and|or))$")
# A line is full if the next word would pass this share of the longest. Proportional fonts leave lines that ragged.
FULL_SHARE = 0.8
LONGEST_WRAPPED_LINE = 200
# sentencex never ends a sentence inside quotes or brackets, and the corpora do.
_HIDDEN = regex.compile(r"""[^\S ]|[\p{Cs}\p{Ps}\p{Pe}\p{Pi}\p{Pf}"`]|\B'|'\B""")
_CLOSERS = regex.compile(r"""[\p{Pe}\p{Pf}"']*""")
_LAST_SPACE = regex.compile(r"(?r)\s")


def _line_ends(text: str) -> Iterator[int]:
    """The ends of sentences that only the layout shows."""
    yield from (found.end() for found in _LAYOUT.finditer(text))
    for paragraph in _PARAGRAPH.finditer(text) if "\n" in text else ():
        lines = paragraph[0].split("\n")
        ends = accumulate((len(line) + 1 for line in lines[:-1]), initial=paragraph.start())
        yield from compress(islice(ends, 1, None), _ends_its_sentence([line.rstrip() for line in lines]))


def _ends_its_sentence(lines: list[str]) -> list[bool]:
    """For each line but the last. Wrapped prose fills its lines and ends with a stop; messages do neither."""
    width = min(max(map(len, lines)), LONGEST_WRAPPED_LINE)
    full = [
        FULL_SHARE * width < len(line) + 1 + len(following.split()[0]) and len(line) < LONGEST_WRAPPED_LINE
        for line, following in pairwise(lines)
    ]
    telling = [is_full for is_full, line in zip(full, lines, strict=False) if not _FULL_STOP.search(line[-8:])]
    if _FULL_STOP.search(lines[-1][-8:]):
        wrapped = sum(telling) >= 0.6 * len(telling)
    else:
        wrapped = width >= 40 and (sum(telling) >= max(0.8 * len(telling), 3) or any(". " in line for line in lines))
    return [
        not ((wrapped and is_full) or _UNFINISHED.search(line[-8:])) for is_full, line in zip(full, lines, strict=False)
    ]


def split_text(text: str, cuts: Cuts = (), line_ends: LineEnds = _line_ends) -> Iterator[list[Place]]:
    """Yield each sentence as its words' (start, end) offsets in characters."""
    pattern, inner, start = _WORD_PART if "hyphens" in cuts else _WORD, _inner_cuts(cuts), 0
    for first, last in passages(text, line_ends):
        for end in _sentence_ends(text[first:last], line_ends):
            if words := _words(text, start, first + end, pattern):
                yield [part for word in words for part in _parts(text, word, inner)] if inner else words
            start = first + end


def cut_needed(text: str, edge: int) -> str:
    """The cut that parts a word at this place."""
    around = text[edge - 1 : edge + 1]
    kinds = {"hyphens": f"[{_HYPHENS}]", "apostrophes": "['\u2019]", "punctuation": r"[.,:/&@_#]"}
    kinds["digits"] = r"\d\p{L}|\p{L}\d"
    return next((kind for kind, pattern in kinds.items() if regex.search(pattern, around)), "characters")


def passages(text: str, line_ends: LineEnds = _line_ends) -> Iterator[Place]:
    """Cut a text between sentences into parts that split alone as they do in the whole. An empty text has one."""
    start = 0
    while len(text) - start > LONGEST_PASSAGE:
        ahead = text[start : start + LONGEST_PASSAGE]
        # What follows could undo the last few sentence ends.
        ends = [end for end in _sentence_ends(ahead, line_ends) if 0 < end < LONGEST_PASSAGE * 0.9]
        if not ends:
            space = _LAST_SPACE.search(ahead)
            ends = [space.end() if space else LONGEST_PASSAGE]
        yield start, start + ends[-1]
        start += ends[-1]
    yield start, len(text)


def _sentence_ends(passage: str, line_ends: LineEnds) -> list[int]:
    ends = {len(passage), *line_ends(passage.replace("\r\n", " \n").replace("\r", "\n"))}
    for sentence in sentencex.get_sentence_boundaries("en", _HIDDEN.sub(" ", passage)):
        end = sentence["start_index"] + len(sentence["text"].rstrip())
        ends.add(_CLOSERS.match(passage, end).end())
    return sorted(ends)


def _words(text: str, start: int, end: int, pattern: regex.Pattern) -> list[Place]:
    sentence = text[start:end]
    if _PLAIN_SENTENCE.fullmatch(sentence):
        return [word.span() for word in _PLAIN_WORD.finditer(text, start, end)]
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


@lru_cache
def _inner_cuts(cuts: Cuts) -> regex.Pattern | None:
    patterns = [_INNER_CUTS[cut] for cut in (["characters"] if "characters" in cuts else cuts) if cut in _INNER_CUTS]
    return regex.compile("|".join(patterns)) if patterns else None


def _parts(text: str, word: Place, inner: regex.Pattern) -> Iterable[Place]:
    start, end = word
    return pairwise(sorted({start, *(start + found.end() for found in inner.finditer(text[start:end])), end}))
