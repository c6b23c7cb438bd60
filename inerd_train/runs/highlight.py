"""Text with its entities highlighted, as HTML that needs no script and no network."""

import zlib
from bisect import insort
from collections.abc import Iterable
from html import escape
from typing import NamedTuple


class Highlight(NamedTuple):
    """A stretch of text in characters, end exclusive. The note shows on hover."""

    start: int
    end: int
    label: str
    note: str = ""


# The label is drawn by CSS, so that copying or searching the page gives the text alone.
_STYLE = """
:root { color-scheme: light dark; --ink: #1c2127; --paper: #fff; --faint: #5d6672; --rule: #dde1e6; --panel: #f5f6f8;
  --fill: 91%; --edge: 33%; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e6ea; --paper: #14171b; --faint: #9aa3ae; --rule: #333941; --panel: #1d2127;
    --fill: 31%; --edge: 84%; }
}
body { max-width: 76rem; margin: 2rem auto; padding: 0 1.25rem; color: var(--ink); background: var(--paper);
  font: 15px/1.5 system-ui, sans-serif; }
.text { margin: .75em 0; line-height: 1.9; white-space: pre-wrap; overflow-wrap: anywhere; }
mark { padding: .15em .3em; border-radius: .3em; color: inherit; background: oklch(var(--fill) .07 var(--hue));
  box-decoration-break: clone; -webkit-box-decoration-break: clone; print-color-adjust: exact; }
mark::after { content: attr(data-label); margin-inline-start: .45em; font-size: .72em; font-weight: 700;
  color: oklch(var(--edge) .09 var(--hue)); unicode-bidi: isolate; }
"""

PAGE_END = "</body>\n</html>\n"


def page_start(title: str, style: str = "") -> str:
    """Everything up to the page's content. The policy keeps a browser from running or fetching anything."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\n"""
        f"<title>{escape(title)}</title>\n<style>{_STYLE}{style}</style>\n</head>\n<body>\n"
    )


def highlight(text: str, marks: Iterable[Highlight]) -> str:
    """One paragraph. Marks nest, and one that crosses another's end is drawn in two parts. A label keeps its colour."""
    parts: list[str] = []
    waiting, opened, position = sorted(marks, key=lambda mark: (-mark.start, mark.end)), [len(text)], 0
    while waiting or len(opened) > 1:
        if waiting and not 0 <= waiting[-1].start <= waiting[-1].end <= len(text):
            raise ValueError(f"the mark at {waiting[-1].start}:{waiting[-1].end} lies outside the text")
        if len(opened) > 1 and (not waiting or waiting[-1].start >= opened[-1]):
            parts += [_as_text(text[position : opened[-1]]), "</mark>"]
            position = opened.pop()
            continue
        start, end, label, note = mark = waiting.pop()
        if end > opened[-1]:
            insort(waiting, mark._replace(start=opened[-1]), key=lambda mark: (-mark.start, mark.end))
        hue = zlib.crc32(label.encode(errors="replace")) % 360
        hover = f' title="{escape(note)}"' if note else ""
        inner = ";padding-block:0;outline:1px solid var(--paper)" * (len(opened) > 1)
        parts += [
            _as_text(text[position:start]),
            f'<mark style="--hue:{hue}{inner}" data-label="{escape(label)}"{hover}>',
        ]
        position = start
        opened.append(min(end, opened[-1]))
    return f'<p class="text" dir="auto">{"".join(parts)}{_as_text(text[position:])}</p>\n'


def _as_text(text: str) -> str:
    # HTML parsers turn a literal carriage return into a line feed.
    return escape(text, quote=False).replace("\r", "&#13;")
