"""Why a score is what it is: which types are confused, what a threshold would do, and a page with every error."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from inerd_train.corpora.corpus import ScoredSpan, Span, Unplaced
from inerd_train.runs.highlight import PAGE_END, Highlight, highlight, page_start
from inerd_train.runs.predictions import KINDS, Mistake, Prediction, mistakes
from inerd_train.runs.scores import span_counts

NO_ENTITY = "(no entity)"
THRESHOLDS = [round(0.05 * step, 2) for step in range(20)]
CONTEXT_WORDS = 12
LONGEST_UNPLACED = 200

_STYLE = """
dl { display: grid; grid-template-columns: 6rem 1fr; align-items: baseline; margin: 0; padding: .3rem 0;
  border-top: 1px solid var(--rule); content-visibility: auto; contain-intrinsic-size: auto 4rem; }
dt { color: var(--faint); font-size: .8rem; } dd, dd .text { margin: 0; } nav a { margin-right: 1rem; color: inherit; }
"""
_PAGE = """<h1>{{ title }}</h1>
<nav>{% for kind in found %}<a href="#k{{ loop.index }}">{{ kind }}: {{ found[kind] | length }}</a>{% endfor %}</nav>
{% for kind, errors in found.items() %}<h2 id="k{{ loop.index }}">{{ kind }}</h2>
{% for gold, predicted in errors -%}
<dl><dt>gold</dt><dd>{{ gold | safe }}</dd><dt>predicted</dt><dd>{{ predicted | safe }}</dd></dl>
{% endfor %}{% else %}<p>No errors.</p>{% endfor %}"""


def confusion(predictions: Sequence[Prediction]) -> dict[str, dict[str, int]]:
    """For each gold type, how often each type was predicted for exactly its words."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in predictions:
        found = {span[:2]: span.type for span in row.predicted}
        for span in row.gold:
            counts[span.type][found.pop(span[:2], NO_ENTITY)] += 1
        for lost in row.unreachable:
            counts[lost.type][NO_ENTITY] += 1
        counts[NO_ENTITY].update(found.values())
    return {gold: dict(counts[gold].most_common()) for gold in sorted(counts) if counts[gold]}


def by_threshold(predictions: Sequence[Prediction]) -> list[dict[str, float]]:
    """Precision, recall and F1 in percent, if entities that score less than each threshold were dropped."""
    scored = [(span.score, span[:3] in row.gold) for row in predictions for span in row.predicted]
    invented, gold = sum(len(row.invented) for row in predictions), sum(span_counts(row).gold for row in predictions)
    curve = []
    for threshold in THRESHOLDS:
        kept = [is_right for score, is_right in scored if score >= threshold]
        right, said = 100 * sum(kept), len(kept) + invented
        shares = {
            "precision": right / max(said, 1),
            "recall": right / max(gold, 1),
            "f1": 2 * right / max(said + gold, 1),
        }
        curve.append({"threshold": threshold} | {name: round(share, 2) for name, share in shares.items()})
    return curve


def best_threshold(predictions: Sequence[Prediction]) -> float:
    """The lowest of those with the best F1."""
    return max(by_threshold(predictions), key=lambda point: point["f1"])["threshold"]


def explanation(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """For metrics.json."""
    return {"confusion": confusion(predictions), "by_threshold": by_threshold(predictions)}


def error_page(title: str, predictions: Sequence[Prediction]) -> str:
    from jinja2 import Template

    found: dict[str, list[tuple[str, str]]] = {kind: [] for kind in KINDS}
    for prediction in predictions:
        for mistake in mistakes(prediction):
            found[mistake.kind].append(readings(prediction, mistake))
    body = Template(_PAGE, autoescape=True).render(
        title=title, found={kind: each for kind, each in found.items() if each}
    )
    return page_start(title, _STYLE) + body + PAGE_END


def readings(prediction: Prediction, mistake: Mistake) -> tuple[str, str]:
    """The gold and the predicted reading of the words around one mistake, as HTML."""
    words = prediction.words
    if isinstance(mistake.predicted, Unplaced):
        return _marked(words, prediction.gold, 0, len(words)), _quoted(mistake.predicted)
    if isinstance(mistake.gold, Unplaced):
        return _quoted(mistake.gold), _marked(words, prediction.predicted, 0, len(words))
    spans = [span for span in (mistake.gold, mistake.predicted) if span]
    start = max(min(span.start for span in spans) - CONTEXT_WORDS, 0)
    end = min(max(span.end for span in spans) + CONTEXT_WORDS, len(words))
    gold, predicted = (_marked(words, [span] if span else [], start, end) for span in (mistake.gold, mistake.predicted))
    return gold, predicted


def _quoted(entity: Unplaced) -> str:
    text, label = (part[:LONGEST_UNPLACED] for part in entity)
    return highlight(text, [Highlight(0, len(text), label)])


def _marked(words: list[str], spans: Sequence[Span | ScoredSpan], start: int, end: int) -> str:
    opening = "… " if start else ""
    marks = []
    for span in spans:
        first = len(opening) + sum(len(word) + 1 for word in words[start : span.start])
        note = f"score {span.score:.2f}" if isinstance(span, ScoredSpan) else ""
        marks.append(Highlight(first, first + len(" ".join(words[span.start : span.end])), span.type, note))
    return highlight(opening + " ".join(words[start:end]) + (" …" if end < len(words) else ""), marks)
