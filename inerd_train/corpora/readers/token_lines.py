"""Files with one word a line: CoNLL columns, and tables with a header."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from inerd_train.corpora.readers import fields
from inerd_train.corpora.readers.tags import Record, TagReader, looks_like_tag
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import Lines, fault, format_suffix
from inerd_train.text.rows import MAX_TITLE_LINES, Header, csv_rows, find_header

DOCUMENT_MARK = "-DOCSTART-"
_QUOTED = re.compile(r'"([^"]|"")*"')
_BLANK_WORD = re.compile(r" *\t[^\t]*\S\s*$")
_LABEL_WITH_SPACE = re.compile(r"(?P<before>\S.*?) +(?P<tag>[BI]-\w+(?: (?![BI]-|O\b)[^\W\d][a-z]+)+)")
_LINES_TO_FIND_COLUMNS = 3000
# Bounds the memory that a file without sentence breaks can take.
MAX_SENTENCE_WORDS = 100_000


def read_token_lines(path: Path, lines: Lines, tag_reader: TagReader) -> Iterator[Record]:
    head = list(islice(lines, _LINES_TO_FIND_COLUMNS))
    top = head[:MAX_TITLE_LINES]
    header = find_header(top, _is_header) or find_header(top, _is_header, " ")
    if header and not any(_is_tagged_word(line) for _, line in head[: header.line - 1]):
        return _read_table(path, header, chain(head[header.line :], lines), tag_reader)
    if delimiter := _delimiter_of_pairs(head):
        return _read_table(path, Header(["token", "tag"], delimiter, 0), chain(head, lines), tag_reader)
    if format_suffix(path) == ".csv":
        raise fault(path, 1, "found no header that names the columns. Start the file with one: sentence,token,tag.")
    return _read_columns(path, _find_columns(path, head), chain(head, lines), tag_reader)


def _is_header(names: list[str]) -> bool:
    is_comment = bool(names) and names[0].startswith("#") and "=" in "".join(names)
    return bool(fields.matching(names, fields.WORD) and fields.matching(names, fields.TAG)) and not is_comment


def _is_tagged_word(line: str) -> bool:
    return line.split()[1:][-1:] == ["O"]


def _delimiter_of_pairs(head: list[tuple[int, str]]) -> str | None:
    """What separates a word from its tag in two columns that a spreadsheet saved without a header."""
    lines = [line.strip() for _, line in head if line.strip(",; \t\r\n")]
    is_quoted = any(line.endswith('\t"O"') or line.startswith('""""\t') for line in lines)
    for mark in ",;\t" if is_quoted else ",;":
        pair = re.compile(rf'(?:"(?:[^"]|"")*"|[^{mark}\t]*){mark} ?"?([^{mark}"\s]+)"?')
        if _mostly([match[1] if (match := pair.fullmatch(line)) else "" for line in lines], looks_like_tag):
            return mark
    return None


def _mostly(cells: Sequence[str], test: Callable[[str], bool]) -> bool:
    return sum(map(test, cells)) >= 0.8 * len(cells) > 0


def _split(line: str) -> list[str]:
    """Unlike `str.split`, this keeps a word whole that holds a no-break space or, between tabs, any space."""
    blank_word, line = [""] * bool(_BLANK_WORD.match(line)), line.strip(" \t\r\n")
    if "\t" not in line and (found := _LABEL_WITH_SPACE.fullmatch(line)):
        return [*found["before"].split(), found["tag"]]
    return blank_word + re.split(r" *\t[ \t]*" if "\t" in line else " +", line) if line.strip() else []


class _Columns(NamedTuple):
    width: int
    word: int
    tags: list[int]
    """One for each level of nesting."""


def _find_columns(path: Path, head: list[tuple[int, str]]) -> _Columns:
    rows = [(number, cells) for number, line in head if (cells := _split(line)) and cells[0] != DOCUMENT_MARK]
    rows = [(number, cells) for number, cells in rows if cells[0][:1] != "#" or looks_like_tag(cells[-1])] or rows
    if not rows:
        return _Columns(2, 0, [1])
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    columns = list(zip(*(cells for _, cells in rows if len(cells) == width), strict=True))
    if [_mostly(column, looks_like_tag) for column in columns] == [True, False] and "O" in columns[0]:
        return _Columns(width, word=1, tags=[0])
    word = int(width > 2 and columns[0][0] in ("0", "1") and _mostly(columns[0], str.isdigit))
    after = range(word + 1, width)
    tags = [index for index in after if _mostly(columns[index], looks_like_tag)]
    tags = [index for index in tags if not {"B-NP", "I-NP"} & set(map(str.upper, columns[index]))]
    tags = tags or [index for index in after if {"O", "o"} & set(columns[index])][-1:]
    tags = tags or [index for index in after if _mostly(columns[index], str.isdigit)][-1:]
    if not tags:
        cause = (
            "found no column of tags such as O and B-PER. Give each word a line with its tag after a tab or a space, "
            "or use CSV with a header, JSON Lines or Parquet."
        )
        raise fault(path, rows[0][0], cause)
    used = [index for index in tags if set(columns[index]) - {"O", "o"}]
    if clash := next((pair for pair in pairwise(used) if not _are_levels(*(columns[index] for index in pair))), None):
        cause = (
            f"columns {clash[0] + 1} and {clash[1] + 1} both hold tags, and are not levels of nesting. "
            "Add a first line that names every column, with 'token' and 'tag' for the two to read."
        )
        raise fault(path, rows[0][0], cause)
    return _Columns(width, word, tags)


def _are_levels(one: Sequence[str], other: Sequence[str]) -> bool:
    """Levels of nesting lie inside each other. Gold beside predicted, or coarse beside fine, mostly have one extent."""
    try:
        few, many = sorted((TagReader(Path()).spans(tags, range(len(tags))) for tags in (one, other)), key=len)
    except InerdError:
        return False
    extents, covered = {span[:2] for span in many}, {word for start, end, _ in many for word in range(start, end)}
    nested = sum(span[:2] not in extents and not covered.isdisjoint(range(*span[:2])) for span in few)
    return 4 * nested >= 3 * len(few)


def _read_columns(path: Path, columns: _Columns, lines: Lines, tag_reader: TagReader) -> Iterator[Record]:
    width, word, levels = columns
    rows: list[list[str]] = []
    document = first = 0
    for number, line in chain(lines, [(0, "")]):
        cells = line.split()
        if not rows or len(cells) != width or cells[0] == DOCUMENT_MARK:
            cells = _split(line)
            opens_document = line.lstrip().startswith((DOCUMENT_MARK, "# newdoc"))
            if not cells or opens_document:
                if rows:
                    table, numbers = list(zip(*rows, strict=True)), range(first, first + len(rows))
                    spans = [span for level in levels for span in tag_reader.spans(table[level], numbers)]
                    yield Record(list(table[word]), spans, first, document)
                    rows = []
                document += opens_document
                continue
            if not rows and _is_comment(cells, columns):
                continue
            if len(cells) != width:
                cause = f"{line.strip()[:80]!r} has {len(cells)} of the file's {width} columns."
                raise fault(path, number, f"{cause} Each line needs a word and its tag; a blank line ends a sentence.")
            first = first if rows else number
        elif len(rows) == MAX_SENTENCE_WORDS:
            raise _endless_sentence(path, first)
        rows.append(cells)


def _is_comment(cells: list[str], columns: _Columns) -> bool:
    """`# sent_id = 1` is a comment, but `#` and `#tag` are words when a tag follows."""
    if not cells[0].startswith("#"):
        return False
    if len(cells) != columns.width:
        return cells[0].split()[0].strip("#") == "" or len(cells) > columns.width
    return "=" in cells[1:] or columns.word > 0


def _endless_sentence(path: Path, line: int) -> Exception:
    cause = f"a sentence has over {MAX_SENTENCE_WORDS:,} words. Put a blank line between sentences."
    return fault(path, line, cause)


def _unquoted_rows(path: Path, header: Header, lines: Lines) -> Iterator[tuple[int, list[str]]]:
    """Between tabs or spaces, quote marks are text, unless the row shows a spreadsheet's quoting."""
    width = len(header.names)
    for number, line in lines:
        cells = line.rstrip("\r\n").split("\t") if header.delimiter == "\t" else _split(line)
        if "".join(cells[width:]).strip():
            raise fault(path, number, f"{len(cells)} cells under a header of {width}.")
        quoted = [cell for cell in cells if _QUOTED.fullmatch(cell)]
        if len(quoted) > 1 or any('""' in cell[1:-1] for cell in quoted):
            cells = [cell[1:-1].replace('""', '"') if cell in quoted else cell for cell in cells]
        yield number, (cells + [""] * width)[:width]


class _TableColumns(NamedTuple):
    word: int
    tags: list[int]
    kind: int | None
    """The labels' column, where the tags' has only B, I and O."""
    sentence: int | None
    document: int | None


def _table_columns(names: list[str], head: list[list[str]]) -> _TableColumns:
    """Names suggest columns, and their content decides: `tag` may hold parts of speech."""
    words, named, sentences, documents = (
        [names.index(name) for name in fields.matching(names, wanted)]
        for wanted in (fields.WORD, fields.TAG, fields.SENTENCE, fields.DOCUMENT)
    )
    rows = [cells for cells in head if any(cells) and cells != names]
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    others = [index for index in range(len(names)) if index != words[0] and index not in named]
    tagged = [i for i in named + others if _mostly(columns[i], looks_like_tag) and "B-NP" not in columns[i]]
    tag = next(
        iter([i for i in named if i in tagged] + [i for i in named if {"O", "o"} & {*columns[i]}] + tagged + named)
    )
    inner = [i for i in tagged if i != tag and {*columns[i]} - {"O"} and _are_levels(columns[tag], columns[i])]
    kind = None
    if len(positions := {cell.upper() for cell in columns[tag]}) > 1 and positions <= set("BIOESLU"):
        outside = [cell.upper() == "O" for cell in columns[tag]]
        kind = next(
            (i for i in named + others if i != tag and [c in ("", "O", "_", "-") for c in columns[i]] == outside), None
        )
    if not sentences and all(
        map(any, head[: len(rows)])
    ):  # Without empty rows, an id that stays for some rows ends one.
        ids = [i for i in others if re.search(r"(?i)(id|idx|index|no|nr|number)\W*$", names[i]) and i not in documents]
        runs = {i: sum(one != other for one, other in pairwise(columns[i])) for i in ids}
        sentences = sorted((i for i in ids if 0 < runs[i] < 0.7 * len(rows)), key=lambda index: -runs[index])
    return _TableColumns(words[0], [tag, *inner], kind, next(iter(sentences), None), next(iter(documents), None))


def _read_table(path: Path, header: Header, lines: Lines, tag_reader: TagReader) -> Iterator[Record]:
    if header.delimiter == " ":
        header = header._replace(names=[name for name in header.names if name])
    raw_rows = (_unquoted_rows if header.delimiter in " \t" else csv_rows)(path, header, lines)
    rows = ((number, [cell.strip() for cell in cells]) for number, cells in raw_rows)
    head = list(islice(rows, _LINES_TO_FIND_COLUMNS))
    word, levels, kind, sentence, document = _table_columns(header.names, [cells for _, cells in head])
    words: list[str] = []
    tags: list[list[str]] = []
    numbers: list[int] = []
    place = ("", "")

    def record() -> Record:
        spans = [span for level in zip(*tags, strict=True) for span in tag_reader.spans(level, numbers)]
        return Record(words, spans, numbers[0], place[0])

    for number, cells in chain(head, rows):
        is_break = not any(cells) or cells == header.names
        if is_break and sentence is not None:
            continue
        # An empty cell continues the document or sentence above it.
        here = (
            str(number) if cells[word] == DOCUMENT_MARK else (document is not None and cells[document]) or place[0],
            (sentence is not None and cells[sentence]) or place[1],
        )
        if words and (is_break or here != place):
            yield record()
            words, tags, numbers = [], [], []
        if is_break:
            continue
        place = here
        if cells[word] == DOCUMENT_MARK:
            continue
        if "\n" in cells[word]:
            raise fault(path, number, 'a quoted word runs over several lines. Write the word " as """".')
        if len(words) == MAX_SENTENCE_WORDS:
            raise _endless_sentence(path, numbers[0])
        words.append(cells[word])
        own = [cells[level] for level in levels]
        tags.append([f"{own[0]}-{cells[kind]}"] if kind is not None and own[0].upper() != "O" else own)
        numbers.append(number)
    if words:
        yield record()
