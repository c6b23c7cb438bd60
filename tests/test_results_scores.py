import json
import re

import pytest
from made_up_runs import made_up_predictions
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2

from inerd_train.corpora.corpus import Span
from inerd_train.runs.predictions import (
    Prediction,
    ScoredSpan,
    Unplaced,
    mistakes,
    read_predictions,
    write_predictions,
)
from inerd_train.runs.scores import markdown_scores, print_scores, score, span_counts
from inerd_train.runtime.errors import InerdError

AWKWARD_LABELS = ["O", "B-X", "-x-", "cell line", "event-attack/battle", "micro avg", "Ö", *map(str, range(8))]


def sentence(text, gold, predicted, invented=()):
    scored = [ScoredSpan(*span, 0.5) for span in predicted]
    return Prediction(text.split(), [Span(*span) for span in gold], scored, [Unplaced(*one) for one in invented])


@pytest.mark.parametrize("seed", range(25))
def test_scores_equal_seqevals_strict_report_on_a_tag_for_each_word(seed):
    predictions = made_up_predictions(seed, seed + 100, seed / 24, 1 + seed, AWKWARD_LABELS, free=seed % 2)
    plain = {label: f"T{number}" for number, label in enumerate(AWKWARD_LABELS)}

    def tags(length, spans):
        row = ["O"] * length
        for start, end, label, *_ in spans:
            row[start:end] = [f"B-{plain[label]}"] + [f"I-{plain[label]}"] * (end - start - 1)
        return row

    gold = [tags(len(row.words), row.gold) + ["O"] * len(row.invented) for row in predictions]
    predicted = [
        tags(len(row.words), row.predicted) + [f"B-{plain.get(one.type, 'other')}" for one in row.invented]
        for row in predictions
    ]
    report = classification_report(gold, predicted, mode="strict", scheme=IOB2, output_dict=True, zero_division=0)

    scores = score(predictions)
    assert set(scores["per_type"]) == {span.type for row in predictions for span in row.gold + row.predicted}
    for ours, name in (
        (scores, "micro avg"),
        *((of_type, plain[label]) for label, of_type in scores["per_type"].items()),
    ):
        expected = [100 * report[name][key] for key in ("precision", "recall", "f1-score")]
        assert [ours["precision"], ours["recall"], ours["f1"]] == pytest.approx(expected)
        assert ours.get("support", report[name]["support"]) == report[name]["support"]


def test_set_f1_ignores_places_and_repeats():
    scores = score([sentence("Paris loves Paris and Rome", [(0, 1, "L"), (2, 3, "L"), (4, 5, "L")], [(2, 3, "L")])])
    assert (scores["f1"], scores["set_f1"]) == pytest.approx((50, 200 / 3))


def test_each_invention_is_a_false_positive_and_its_text_names_no_type():
    scores = score([sentence("Ada left", [(0, 1, "P")], [(0, 1, "P")], [("Ada", "P"), ("Bob", "Ada left")])])
    assert (scores["precision"], scores["f1"], scores["set_f1"]) == pytest.approx((100 / 3, 50, 50))
    assert scores["per_type"] == {"P": {"precision": 50, "recall": 100, "f1": pytest.approx(200 / 3), "support": 1}}


@pytest.mark.parametrize("predictions", [[], [sentence("nothing here", [], [])]])
def test_no_entities_score_zero(predictions):
    expected = {"sentences": len(predictions), "precision": 0, "recall": 0, "f1": 0, "set_f1": 0, "per_type": {}}
    assert json.loads(json.dumps(score(predictions))) == expected


def test_mistakes_by_kind():
    gold = [(0, 1, "A"), (1, 2, "A"), (2, 5, "A"), (6, 7, "A")]
    predicted = [(0, 1, "A"), (1, 2, "B"), (2, 3, "A"), (3, 5, "A"), (7, 8, "B")]
    found = mistakes(sentence("a b c d e f g h", gold, predicted, [("z", "A")]))
    assert [(kind, right and right[:2], guess and guess[:2]) for kind, right, guess in found] == [
        ("wrong type", (1, 2), (1, 2)),
        ("wrong boundary", (2, 5), (3, 5)),
        ("missed", (6, 7), None),
        ("spurious", None, (2, 3)),
        ("spurious", None, (7, 8)),
        ("invented", None, ("z", "A")),
    ]


def test_mistakes_add_up_to_the_false_positives_and_negatives():
    for prediction in made_up_predictions(1, 2, accuracy=0.3, sentences=200, free=True):
        counts, found = span_counts(prediction), mistakes(prediction)
        assert sum(mistake.gold is not None for mistake in found) == counts.gold - counts.correct
        assert sum(mistake.predicted is not None for mistake in found) == counts.predicted - counts.correct


def test_predictions_file_has_the_documented_fields_and_reads_back(tmp_path):
    path = tmp_path / "predictions" / "c.jsonl"
    predictions = [
        Prediction(["Zoë", "a\u2028b"], [Span(0, 1, "P")], [ScoredSpan(0, 1, "P", 0.5)], []),
        sentence("x", [], [], [("y", "P")]),
    ]
    write_predictions(path, predictions)
    span = {"start": 0, "end": 1, "type": "P"}
    assert [json.loads(line) for line in path.read_bytes().splitlines()] == [
        {"tokens": ["Zoë", "a\u2028b"], "gold": [span], "predicted": [span | {"score": 0.5}]},
        {"tokens": ["x"], "gold": [], "predicted": [], "invented": [{"text": "y", "type": "P"}]},
    ]
    assert read_predictions(path) == predictions

    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InerdError, match=r"c\.jsonl, line 2"):
        read_predictions(path)


def test_table_in_a_log_file_keeps_long_names_and_has_a_mean(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    name = "a_corpus_with_a_very_long_name_" * 4
    right, wrong = (score([sentence("a", [(0, 1, "P")], [(0, 1, label)])]) | {"split": "test"} for label in "PQ")
    print_scores({name: right | {"partial": True, "sampled": True}, "ontonotes5": wrong | {"decoding": "free"}})
    lines = [re.split(r"  +", line) for line in capsys.readouterr().out.splitlines()]
    assert [f"{name} (partial, sampled)", "test", "1", "1", *["100.00"] * 4] in lines
    assert ["ontonotes5 (free, v12)", "test", "1", "1", *["0.00"] * 4] in lines
    assert ["mean", *["50.00"] * 4] in lines
    assert [line[0].split(":")[0] for line in lines[-4:]] == ["partial", "sampled", "free", "v12"]


def test_one_corpus_lists_its_types_as_plain_text(capsys):
    label = "[red]a|b<i>\x1b[2J"
    metrics = {"mine": score([sentence("a", [(0, 1, label)], [(0, 1, label)])]) | {"split": "test"}}
    print_scores(metrics)
    assert re.search(r"\[red]a\|b<i> \[2J +1 +100.00 +100.00 +100.00", capsys.readouterr().out)
    assert r"| \[red\]a\|b\<i\> \[2J |  |  | 1 | 100.00 | 100.00 | 100.00 |  |" in markdown_scores(metrics)
