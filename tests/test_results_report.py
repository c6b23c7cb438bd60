import json
import re
import shutil
from collections import Counter
from html.parser import HTMLParser
from statistics import mean, stdev

import numpy as np
import pytest
from made_up_runs import write_run, write_study

from inerd_train.cli import main
from inerd_train.report.analysis import paired_bootstrap
from inerd_train.report.page import Chart, Line, thinned
from inerd_train.runs.folder import RunFolder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


def sentences(folder, pattern):
    return [json.loads(line) for path in sorted(folder.glob(pattern)) for line in path.read_text().splitlines()]


def recomputed(rows, label=None):
    """Scores from the lines of prediction files, with none of the product's code."""

    def measure(key):
        gold, predicted = (
            {(number, *key(row, span)) for number, row in enumerate(rows) for span in row[side] if wanted(span)}
            for side in ("gold", "predicted")
        )
        guesses = len(predicted) + sum(wanted(one) for row in rows for one in row.get("invented", []))
        correct = len(gold & predicted)
        return 100 * correct / max(guesses, 1), 100 * correct / len(gold), 200 * correct / (guesses + len(gold))

    def wanted(span):
        return label in (None, span["type"])

    precision, recall, f1 = measure(lambda row, span: (span["type"], span["start"], span["end"]))
    set_f1 = measure(lambda row, span: (span["type"], *row["tokens"][span["start"] : span["end"]]))[2]
    return {"precision": precision, "recall": recall, "f1": f1, "set_f1": set_f1}


def over_seeds(study, run, pattern, metric, label=None):
    values = [
        recomputed(sentences(seed / run / "predictions", pattern), label)[metric] for seed in study.glob("seed-*")
    ]
    return f"{mean(values):.2f} ±{stdev(values):.2f}"


def f1_of(run, corpus="wnut17"):
    return recomputed(sentences(run / "predictions", f"{corpus}.jsonl"))["f1"]


def test_the_four_tables_are_recomputed_from_the_prediction_files(study, report):
    tables = report(study)

    def both(run, pattern="conll2003.jsonl"):
        return [over_seeds(study, run, pattern, metric) for metric in ("f1", "set_f1")]

    def once(run):  # An untuned model has no seed.
        scores = recomputed(sentences(study / "seed-0" / run / "predictions", "conll2003.jsonl"))
        return [f"{scores[metric]:.2f}" for metric in ("f1", "set_f1")]

    assert tables["Table 1"][0][-3:-1] == both("coarse-tune", "validation/*.jsonl")
    for table, runs in ("Table 2", ["coarse-tune"] * 2), ("Table 3", ["finetune/conll2003", "finetune/wnut17"]):
        columns = [both(run, f"{corpus}.jsonl") for run, corpus in zip(runs, ["conll2003", "wnut17"], strict=True)]
        assert [tuple(row[2:]) for row in tables[table][:2]] == list(zip(*columns, strict=True))
    assert tables["Table 2"][2] == ["paper: Llama-7b", "set F1", "90.33", "43.41"]
    assert tables["Table 3"][2] == ["paper: Llama-7b", "set F1", "92.75", "55.59"]
    assert tables["Table 3"][3] == ["llama-7b, fine-tuned", "F1", both("direct")[0], "-"]
    assert tables["Table 3"][-1] == ["CL-KL", "F1", "93.85", "60.45"]
    assert [row[2:] for row in tables["Table 4"]] == [
        ["iNERD", *both("coarse-tune"), "90.33", *both("finetune/conll2003"), "92.75"],
        ["without informed decoding", *both("free"), "86.52", *both("finetune-free"), "92.43"],
        ["without coarse-tuning", *once("untuned"), "0.00", *both("direct"), "91.81"],
        ["without both", *once("untuned-free"), "0.00", *both("direct-free"), "91.72"],
    ]
    assert not {"Gaps", "Other scores", "Setups"} & set(tables)


def test_types_errors_and_differences_are_recomputed_from_the_prediction_files(study, report):
    tables = report(study)
    runs = ["coarse-tune", "finetune/wnut17"]
    first, second = (sentences(study / "seed-0" / run / "predictions", "wnut17.jsonl") for run in runs)

    support = Counter(span["type"] for row in first for span in row["gold"])
    assert sorted(tables["F1 by type: wnut17, test"]) == [
        [label, str(count), *(over_seeds(study, run, "wnut17.jsonl", "f1", label) for run in runs)]
        for label, count in sorted(support.items())
    ]

    def kinds(rows):
        # In the made-up sentences, a predicted span touches a gold one only if both start at the same word.
        counts = Counter()
        for row in rows:
            gold, predicted = ({span["start"]: span for span in row[side]} for side in ("gold", "predicted"))
            counts.update(missed=len(gold.keys() - predicted), spurious=len(predicted.keys() - gold))
            for start in gold.keys() & predicted:
                same_end = gold[start]["end"] == predicted[start]["end"]
                counts.update(
                    boundary=int(not same_end), type=same_end * (gold[start]["type"] != predicted[start]["type"])
                )
        return [counts[kind] for kind in ("type", "boundary", "missed", "spurious")]

    for run, row in zip(runs, tables["Errors by kind: wnut17, test"], strict=True):
        assert row[1:4] == [over_seeds(study, run, "wnut17.jsonl", name) for name in ("precision", "recall", "f1")]
        seeds = [kinds(sentences(seed / run / "predictions", "wnut17.jsonl")) for seed in study.glob("seed-*")]
        assert row[4:] == [f"{mean(pair):.1f} ±{stdev(pair):.1f}" for pair in zip(*seeds, strict=True)]

    coarse, tuned = "llama-7b, coarse-tuned", "llama-7b, coarse-tuned + fine-tuned"
    assert [f"{tuned}, free decoding", tuned] in [row[1:3] for row in tables["Differences"]]
    row = tables["Differences"][-1]
    before, after = recomputed(first)["f1"], recomputed(second)["f1"]
    assert row[:5] == ["wnut17", tuned, coarse, f"{after:.2f}", f"{before:.2f}"]
    assert row[5].split()[0] == f"{after - before:+.2f}"
    differences = [
        recomputed([second[i] for i in draw])["f1"] - recomputed([first[i] for i in draw])["f1"]
        for draw in np.random.default_rng(1).integers(len(first), size=(2000, len(first)))
    ]
    interval = [float(end) for end in row[6].split(" to ")]
    assert interval == pytest.approx(np.percentile(differences, [2.5, 97.5]), abs=0.75)


def test_a_real_run_is_recomputed_from_its_prediction_files(trained_run, report):
    tables = report(trained_run)
    rows = sentences(trained_run / "predictions", "sample.jsonl")
    expected = {name: f"{value:.2f}" for name, value in recomputed(rows).items()}
    assert [row[2] for row in tables["Table 3"]] == [expected["f1"], expected["set_f1"]]
    assert tables["Errors by kind: sample, test"][0][1:3] == [expected["precision"], expected["recall"]]
    assert {label: f1 for label, _, f1 in tables["F1 by type: sample, test"]} == {
        span["type"]: f"{recomputed(rows, span['type'])['f1']:.2f}" for row in rows for span in row["gold"]
    }
    best = [entry for entry in RunFolder(trained_run).read_history() if entry.get("best")][-1]
    assert best["f1"] == pytest.approx(recomputed(sentences(trained_run / "predictions", "validation/*.jsonl"))["f1"])


def test_a_run_that_a_job_holds_is_running(tmp_path, report):
    folder = write_run(tmp_path / "a", state="running")
    lock = RunFolder(folder).lock()
    assert report(folder)["Gaps"][0][1] == "running"
    lock.release()
    assert report(folder)["Gaps"][0][1] == "killed"


def test_the_bootstrap_is_paired():
    counts = np.array([[0, 2, 2], [2, 2, 2], [1, 3, 2]] * 10)
    assert paired_bootstrap(counts, counts) == (0, 0)


def test_two_ordinary_runs_are_told_apart_and_compared_in_the_terminal(tmp_path, capsys):
    a = write_run(tmp_path / "a", corpora=["mine"], learning_rate=1e-4, accuracy=0.5)
    b = write_run(tmp_path / "b", corpora=["mine"], learning_rate=3e-4, accuracy=0.95)
    main(["report", str(a), str(b)])
    out = capsys.readouterr().out
    assert re.search(rf"small \(learning-rate 0.0003\) +F1 +{f1_of(b, 'mine'):.2f}", out)
    assert re.search(rf"mine .*0.0001\) .*0.0003\) .* {f1_of(a, 'mine') - f1_of(b, 'mine'):.2f} \* ", out)
    assert "wrong boundary" in out and "creative-work" in out
    assert "paper" not in out and "Table 4" not in out


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"epochs": 2}, "small (epochs 2)"),
        ({"max_eval_sentences": 30}, "small (max-eval-sentences 30)"),
        ({"origin": "other/small"}, "other/small"),
        ({"corpora": ["wnut17", "jnlpba"]}, "small (finetune on jnlpba + wnut17)"),
        ({"weights": "a later revision"}, "small (starting weights version 2)"),
        ({"data": "edited", "learning_rate": 1e-5}, "small (setup 2)"),
        ({"order": "type-first", "type_list": False}, "small (order type-first, type-list off)"),
    ],
)
def test_runs_that_differ_in_more_than_the_seed_are_not_pooled(tmp_path, report, change, label):
    a, b = write_run(tmp_path / "a"), write_run(tmp_path / "b", seed=1, **change)
    tables = report(a, b)
    assert tables["Table 3"][2][0] == label
    assert [tables["Table 3"][row][2].split(" ‡")[0] for row in (0, 2)] == [f"{f1_of(run):.2f}" for run in (a, b)]
    if "setup" in label:
        assert re.search("wnut17/train version 2.*test version 2", tables["Setups"][1][1])
    if "data" in change or "max_eval_sentences" in change:
        assert tables["Differences"][0][-2:] == ["-", "not the same sentences"]


def test_an_edited_file_of_type_names_keeps_runs_apart(tmp_path, report):
    a, b = (write_run(tmp_path / str(seed), seed=seed, type_names="names.yaml", types=seed) for seed in (0, 1))
    assert "version 2" in report(a, b)["Table 3"][2][0]


def test_where_and_how_a_run_worked_does_not_keep_seeds_apart(tmp_path, report):
    a, b = write_run(tmp_path / "a"), write_run(tmp_path / "b", seed=1, deepspeed="zero3", wandb_group="other")
    assert report(a, b)["Table 3"][0][2].startswith(f"{(f1_of(a) + f1_of(b)) / 2:.2f} ±")


@pytest.mark.parametrize(("second_rate", "pooled"), [(1e-4, True), (3e-4, False)])
def test_the_runs_that_models_started_from_must_match_too(tmp_path, report, second_rate, pooled):
    for seed, rate in enumerate([1e-4, second_rate]):
        coarse = write_run(tmp_path / f"coarse-{seed}", "coarse-tune", seed=seed, learning_rate=rate)
        write_run(tmp_path / "tuned" / str(seed), parent=coarse, seed=seed)
    first_row = report(tmp_path / "tuned")["Table 3"][0]
    assert ("±" in first_row[2]) == pooled
    assert first_row[0] == ("small" if pooled else "small (coarse-tune learning-rate 0.0001)")

    shutil.rmtree(coarse)
    assert "±" not in report(tmp_path / "tuned")["Table 3"][0][2]


def test_each_mean_says_how_many_seeds_it_has(tmp_path, report):
    for corpus, seeds in ("wnut17", 2), ("jnlpba", 3):
        for seed in range(seeds):
            write_run(tmp_path / "runs" / f"{corpus}-{seed}", corpora=[corpus], seed=seed)
    assert [cell[-3:] for cell in report(tmp_path / "runs")["Table 3"][0][2:]] == ["(2)", "(3)"]
    report(*tmp_path.glob("runs/jnlpba-*"))
    assert "standard deviation over 3 seeds" in (tmp_path / "report" / "report.md").read_text()


def test_a_study_reads_the_same_after_it_has_moved(tmp_path, report):
    before = report(write_study(tmp_path / "cluster"))
    assert report((tmp_path / "cluster").rename(tmp_path / "laptop")) == before


def test_a_model_scored_twice_is_one_seed(tmp_path, report):
    coarse = write_run(tmp_path / "coarse", "coarse-tune")
    again = write_run(tmp_path / "again", "evaluate", parent=coarse, seed=5)
    assert report(coarse, again, coarse)["Table 2"][0] == ["small", "F1", f"{f1_of(coarse):.2f}"]
    assert "again has the settings and seed of coarse" in (tmp_path / "report" / "report.md").read_text()


def test_an_ablation_says_what_else_changed(tmp_path, report):
    coarse = write_run(tmp_path / "runs" / "coarse", "coarse-tune")
    write_run(tmp_path / "runs" / "a", parent=coarse, epochs=1)
    write_run(tmp_path / "runs" / "b", epochs=9)
    approaches = [row[2] for row in report(tmp_path / "runs")["Table 4"]]
    assert {"iNERD (finetune epochs 1)", "without coarse-tuning (finetune epochs 9)"} < set(approaches)


def test_table_1_sets_the_papers_figure_beside_the_same_model_and_corpora(tmp_path, report):
    run = write_run(tmp_path / "a", "coarse-tune", ["ncbi_disease", "jnlpba"], origin="openai-community/gpt2-xl")
    ours, *rest = report(run)["Table 1"]
    assert (ours[:5], ours[-1], len(rest)) == (["gpt2-xl", "82M", "bio", "no", "informed"], "79.30", 7)


def test_scores_that_fit_no_table_are_still_shown(tmp_path, report):
    run = write_run(tmp_path / "a", "evaluate", split="validation")
    assert report(run)["Other scores"][0][1:3] == ["wnut17", "validation"]


def test_what_cannot_be_compared_is_marked(tmp_path, report):
    write_run(tmp_path / "runs" / "a", corpora=["ontonotes5"])
    write_run(tmp_path / "runs" / "b", corpora=["ontonotes5_small"])
    write_run(tmp_path / "runs" / "c", corpora=["fewnerd"], partial=True)
    rows = report(tmp_path / "runs")["Table 3"]
    assert [cell[5:] for cell in rows[0][2:]] == [" §", "", " †"]
    assert rows[2][2:] == ["86.15", "-", "51.63"]
    assert rows[-1] == ["PL-Marker", "F1", "91.90 §", "91.90", "70.90"]
    assert "- † partial: " in (tmp_path / "report" / "report.md").read_text()


def test_gaps_show_their_cause_and_never_a_zero(tmp_path, report):
    runs = tmp_path / "runs"
    done = write_run(runs / "done", corpora=["conll2003"])
    write_run(runs / "failed", corpora=["conll2003"], seed=1, state="failed", cause="the loss is not finite")
    write_run(runs / "killed", corpora=["wnut17"], state="running")
    write_run(runs / "stopped", "coarse-tune", state="stopped", cause="SIGTERM")
    (write_run(runs / "damaged") / "metrics.json").write_text('{"wnut17": {')
    newer = write_run(runs / "newer") / "config.yaml"
    newer.write_text(newer.read_text().replace("format_version: 1", "format_version: 99"))
    (runs / "study.json").write_text(json.dumps({"format_version": 1, "runs": ["done", "waiting"]}))

    tables = report(runs)
    assert tables["Table 3"][0][2:] == [f"{f1_of(done, 'conll2003'):.2f} !", "killed !"]
    assert tables["Table 1"][0][5:7] == ["stopped !"] * 2
    assert tables["Table 2"][0][2] == "stopped !"
    gaps = {name: rest for name, *rest in tables["Gaps"]}
    assert gaps["failed"] == ["failed", "the loss is not finite (last step: 3)"]
    assert "99" in gaps["newer"][1]
    assert {name: state for name, (state, _) in gaps.items()} == {
        **{name: name for name in ("failed", "killed", "stopped")},
        **{"waiting": "not started", "damaged": "unreadable", "newer": "unreadable"},
    }
    assert "the loss is not finite" in (tmp_path / "report" / "report.html").read_text()


def test_missing_or_changed_predictions_are_named(tmp_path, report):
    a, b = write_run(tmp_path / "a"), write_run(tmp_path / "b", accuracy=0.2, epochs=1)
    (b / "predictions" / "wnut17.jsonl").replace(a / "predictions" / "wnut17.jsonl")
    assert "Differences" not in report(a, b)
    text = (tmp_path / "report" / "report.md").read_text()
    assert "a: metrics.json gives" in text and "b has no errors or interval on wnut17" in text


@pytest.mark.parametrize(("path", "message"), [("nowhere", "is not a folder"), (".", "no run folder in")])
def test_a_path_without_runs_is_an_error(tmp_path, path, message):
    with pytest.raises(SystemExit, match=message):
        main(["report", str(tmp_path / path)])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_every_table_and_needs_nothing_else(study, report, tmp_path):
    tables = report(study)
    page = Page(tmp_path / "report" / "report.html")
    assert page.tags["table"] == len(tables)
    assert all("".join(row) in page.text for rows in tables.values() for row in rows if "*" not in "".join(row))
    assert page.tags["figure"] == 2 * 3 and page.tags["mark"] > 50
    links = [value for name, value in page.attributes if name in ("href", "src") and not value.startswith("#")]
    assert links and all(Page(tmp_path / "report" / link).tags["mark"] for link in links)
    assert "url(" not in page.text and not page.tags["script"]


def test_names_labels_and_causes_stay_text_on_the_page(tmp_path, report):
    markup = '"><img src=x>'
    write_run(tmp_path / "runs" / markup, corpora=[markup], labels=[markup], origin=markup, accuracy=0.2)
    write_run(tmp_path / "runs" / "b", state="failed", cause=markup)
    report(tmp_path / "runs" / markup, tmp_path / "runs" / "b")
    page = Page(tmp_path / "report" / "report.html")
    assert not page.tags["img"] and markup in page.text and ("data-label", markup) in page.attributes


def test_curves_are_thinned_and_survive_flat_or_diverged_runs():
    assert thinned([(step, step % 2) for step in range(240)]) == [(step + 0.5, 0.5) for step in range(0, 240, 2)]
    assert thinned([(1, float("nan")), (2, None), (3, 0.0)]) == [(3, 0)]
    flat = Chart("F1", [Line("run", 0, [(0.0, 0.0)])], from_zero=False)
    assert (flat.across(0), flat.down(0)) == (f"{Chart.LEFT}.0", f"{Chart.HEIGHT - Chart.BOTTOM}.0")
