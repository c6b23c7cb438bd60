"""Reports on runs that differ in their settings."""

import json
from statistics import mean, stdev

import pytest
from made_up_runs import write_run
from test_results_report import f1_of


def validated(folder, f1, *arguments, **settings):
    """A run whose best validation has this score."""
    history = write_run(folder, *arguments, **settings) / "history.jsonl"
    entries = [json.loads(line) for line in history.read_text().splitlines()]
    history.write_text(
        "".join(json.dumps(e | {"f1": f1 - (not e["best"])} if "best" in e else e) + "\n" for e in entries)
    )
    return folder


def test_the_order_and_the_baseline_follow_validation_where_test_says_the_opposite(tmp_path, report):
    runs = tmp_path / "runs"
    for name, f1, accuracy, rate in ("a", 60, 0.95, 1e-5), ("b", 80, 0.4, 1e-4), ("c", 70, 0.7, 1e-3):
        for seed in 0, 1:
            validated(runs / f"{name}{seed}", f1 + 2 * seed, accuracy=accuracy, learning_rate=rate, seed=seed)
    validated(runs / "d", 99, learning_rate=1.0, state="failed")
    tables = report(runs)

    def on_test(name):
        scores = [f1_of(runs / f"{name}{seed}") for seed in (0, 1)]
        return f"{mean(scores):.2f} ±{stdev(scores):.2f}"

    assert f1_of(runs / "a0") > f1_of(runs / "c0") > f1_of(runs / "b0")
    assert tables["Ranking: finetune on wnut17"] == [
        ["1", "small", "0.0001", "b0", "81.00 ±1.41", "", on_test("b")],
        ["2", "small", "0.001", "c0", "71.00 ±1.41", "10.00", on_test("c")],
        ["3", "small", "1e-05", "a0", "61.00 ±1.41", "20.00", on_test("a")],
        ["", "small", "1", "d", "failed !", "-", "-"],
    ]
    best = ["small (learning-rate 0.0001)", f"{f1_of(runs / 'b0'):.2f}"]
    assert [row[1:5] for row in tables["Differences"]] == [
        [f"small (learning-rate {rate})", best[0], f"{f1_of(runs / name):.2f}", best[1]]
        for rate, name in ((1e-3, "c0"), (1e-5, "a0"))
    ]


def test_a_tie_is_not_broken_by_the_test_score(tmp_path, report):
    a, b = (validated(tmp_path / str(epochs), 50, epochs=epochs, accuracy=epochs / 2) for epochs in (1, 2))
    assert [row[:3] for row in report(a, b)["Ranking: finetune on wnut17"]] == [
        ["1", "small", "1"],
        ["1", "small", "2"],
    ]


@pytest.mark.parametrize(
    "change", [{"max_eval_sentences": 30}, {"data": "edited"}, {"validation_decoding": "free"}, {"corpora": ["x"]}]
)
def test_runs_that_were_validated_otherwise_are_not_ranked_together(tmp_path, report, change):
    tables = report(write_run(tmp_path / "a"), write_run(tmp_path / "b", epochs=2, **change))
    assert not [title for title in tables if title.startswith("Ranking")]


def test_what_differs_in_an_earlier_stage_is_named_and_the_best_is_compared_with_its_start(tmp_path, report):
    for epochs in 1, 2:
        coarse = validated(tmp_path / "runs" / f"{epochs}a", 50 + epochs, "coarse-tune", epochs=epochs)
        validated(tmp_path / "runs" / f"{epochs}b", 70 + epochs, parent=coarse)
    tables = report(tmp_path / "runs")
    assert [row[2:4] for row in tables["Ranking: finetune on wnut17, after coarse-tune"]] == [["2", "2b"], ["1", "1b"]]
    first, second = "small (epochs {}), coarse-tuned", "small (coarse-tune epochs {}), coarse-tuned + fine-tuned"
    assert [row[1:3] for row in tables["Differences"]] == [
        [first.format(1), first.format(2)],
        [second.format(2), first.format(2)],
        [second.format(1), second.format(2)],
    ]


@pytest.mark.parametrize(("split", "ranked"), [("validation", ["0.5", "default"]), ("test", [])])
def test_settings_of_scoring_are_ranked_only_on_validation(tmp_path, report, split, ranked):
    for threshold in 0.0, 0.5:
        write_run(
            tmp_path / "runs" / str(threshold), "evaluate", split=split, threshold=threshold, accuracy=0.4 + threshold
        )
    assert [row[2] for row in report(tmp_path / "runs").get("Ranking: evaluate on wnut17", [])] == ranked


def test_a_long_ranking_has_details_for_its_first_ten(tmp_path, report):
    for epochs in range(1, 13):
        validated(tmp_path / "runs" / str(epochs), epochs, epochs=epochs)
    tables = report(tmp_path / "runs")
    assert len(tables["Ranking: finetune on wnut17"]) == 12
    assert [row[0] for row in tables["Errors by kind: wnut17, test"]] == [
        f"small (epochs {n})" for n in range(12, 2, -1)
    ]
