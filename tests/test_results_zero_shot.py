"""Reports on the zero-shot benchmark."""

import json
from statistics import mean, stdev

import pytest
from made_up_runs import write_run
from test_results_report import f1_of

from inerd_train.corpora.catalogue import NAMES, ZERO_SHOT

TABLE = "Zero-shot benchmark"


def scored(folder, model, corpora=ZERO_SHOT, trained_on=(), described=False, **settings):
    """Leaving misc out adds 7 points to each of CrossNER's five."""
    path = write_run(folder, "evaluate", corpora, parent=model, **settings) / "metrics.json"
    metrics = json.loads(path.read_text())
    for corpus, scores in metrics.items():
        scores |= {"trained_on": corpus in trained_on, "described": described}
        scores |= {"f1_without_misc": scores["f1"] + 7} if corpus.startswith("crossner") else {}
    path.write_text(json.dumps(metrics))
    return folder


@pytest.fixture
def model(tmp_path):
    return write_run(tmp_path / "model", "coarse-tune", ["nuner", "pile_ner", "assorted"])


def test_each_set_and_both_means_stand_beside_the_published_ones(tmp_path, model, report):
    run = scored(tmp_path / "a", model)
    tables = report(run)
    own, *published = tables[TABLE]
    f1 = [f1_of(run, corpus) for corpus in ZERO_SHOT]
    assert own == ["small", "82M", *(f"{each:.2f}" for each in [*f1, mean(f1), mean(f1) + 5])]
    assert ["GLiNER-L", "300M", *[""] * 7, "60.9", "63.2"] in published
    assert published[-1][-2:] == ["74.1 ◊", "-"]
    assert not {"Table 2", "Table 4", "Other scores"} & set(tables)


def test_seeds_are_pooled_and_descriptions_marked(tmp_path, report):
    runs = []
    for seed in 0, 1:
        model = write_run(tmp_path / f"model{seed}", "coarse-tune", ["nuner"], seed=seed)
        runs.append(scored(tmp_path / str(seed), model, described=True, seed=seed))
    means = [mean(f1_of(run, corpus) for corpus in ZERO_SHOT) for run in runs]
    assert report(*runs)[TABLE][0][-2] == f"{mean(means):.2f} ±{stdev(means):.2f} ◊"


@pytest.mark.parametrize(
    ("flaw", "mark"),
    [
        ({"max_eval_sentences": 30}, "‡"),
        ({"partial": True}, "†"),
        ({"corpora": ZERO_SHOT[1:]}, "-"),
        ({"trained_on": ZERO_SHOT[:1]}, "¶"),
    ],
)
def test_what_does_not_compare_has_no_mean_and_no_published_figure(tmp_path, model, report, flaw, mark):
    [row] = report(scored(tmp_path / "a", model, **flaw))[TABLE]
    assert row[2].endswith(mark) and row[-2:] == ["-", "-"] and not row[3].endswith("¶")


@pytest.mark.parametrize("other", [{"split": "validation"}, {"decoding": "free"}])
def test_only_informed_test_scores_count(tmp_path, model, report, other):
    assert TABLE not in report(scored(tmp_path / "a", model, **other))


def test_a_model_that_was_fine_tuned_on_one_set_has_one_row_even_in_older_runs(tmp_path, report):
    tuned = write_run(tmp_path / "tuned", corpora=ZERO_SHOT[:1])
    assert TABLE not in report(tuned)
    tables = report(tuned, write_run(tmp_path / "a", "evaluate", ZERO_SHOT, parent=tuned))
    [row] = tables[TABLE]
    assert [cell.endswith("¶") for cell in row[2:9]] == [True] + [False] * 6 and len(tables["Table 3"]) == 2


def test_the_papers_tables_keep_to_the_papers_corpora(tmp_path, model, report):
    mixed = write_run(tmp_path / "mixed", "coarse-tune", [*NAMES, "nuner"], origin="openai-community/gpt2-xl")
    assert report(mixed)["Table 1"][0][-1] == "-"
    unseen = scored(tmp_path / "a", model, ["wnut17", *ZERO_SHOT])
    tables = report(model, unseen, scored(tmp_path / "untuned", None))
    assert len(tables["Table 1"]) == 1 and "Table 4" not in tables and len(tables[TABLE][0]) == 11
    assert tables["Table 2"][0][1:] == ["F1", f"{f1_of(unseen):.2f} °"]
    assert {row[1] for row in tables["Other scores"]} == {"nuner", "pile_ner", "assorted"}
