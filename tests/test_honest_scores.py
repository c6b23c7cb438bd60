"""The score that a run or `inerd evaluate` reports is that of what tagging gives."""

import json
from itertools import count, product
from pathlib import Path

import pytest
from commands import json_lines, run
from hypothesis import given, settings
from hypothesis import strategies as st
from tagging import save_tagging_model

from inerd_train import InerdError, Tagger
from inerd_train.models.source import fetch_model
from inerd_train.runs.predictions import mistakes, read_predictions

PIECES = [
    "Ada",
    "l'Italie",
    "London-based",
    "50mg",
    "서울에",
    "e\u0301te\u0301",
    "U.S.",
    "Inc.",
    "left",
    "the",
    ".",
    "!",
    ",",
]
GAPS = [" ", " ", " ", "\n", "\t", "\n\n", "\r\n"]
CUTS = [(), ("hyphens",), ("apostrophes", "digits"), ("characters",)]
NUMBERS = count()

pytestmark = pytest.mark.usefixtures("no_wandb")


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def scores_of(model, data, **flags):
    folder = data.with_name(f"scores-{next(NUMBERS)}")
    run("evaluate", model=model, dataset=data, output_dir=folder, precision="float32", **flags)
    (scores,) = json.loads((folder / "metrics.json").read_text()).values()
    return scores | {"folder": folder}


def f1_of_predict(model, data, **flags):
    output = data.with_name(f"tagged-{next(NUMBERS)}.jsonl")
    run("predict", data, model=model, output=output, precision="float32", **flags)
    rows = list(enumerate(json_lines(output)))
    gold = {(number, *span) for number, row in rows for span in row["label"]}
    found = {(number, e["start"], e["end"], e["type"]) for number, row in rows for e in row["entities"]}
    return 200 * len(gold & found) / (len(gold) + len(found))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {cuts: save_tagging_model(tmp_path_factory.mktemp("model"), cuts=cuts) for cuts in CUTS}


texts = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(GAPS)), min_size=2, max_size=14)


@settings(max_examples=25)
@given(
    st.sampled_from(CUTS),
    st.lists(texts, min_size=1, max_size=4),
    st.sampled_from([0, 0.3]),
    st.randoms(use_true_random=False),
)
def test_scoring_raw_text_gives_the_f1_of_predict(models, tmp_path_factory, cuts, parts, threshold, random):
    rows = [{"text": "Ada l'Italie, " + "".join(map("".join, each)) + "left"} for each in parts]
    tagger = Tagger.from_pretrained(models[cuts], precision="float32")
    for row, entities in zip(rows, tagger.tag(row["text"] for row in rows), strict=True):
        # Some are what the model finds. Others cut a word or span the whole text, and may be out of its reach.
        spans = {(e.start, e.end): e.type for e in entities if random.random() < 0.6 and "characters" not in cuts}
        spans |= {(0, 3): "PER", (6, 12): "LOC", (4, len(row["text"])): "ORG"}
        row["label"] = [[*place, label] for place, label in spans.items()]
    data = write(tmp_path_factory.mktemp("data") / "notes.jsonl", rows)
    assert scores_of(models[cuts], data, threshold=threshold)["f1"] == pytest.approx(
        f1_of_predict(models[cuts], data, threshold=threshold)
    )


@pytest.fixture(scope="module")
def elisions(tiny_model, tmp_path_factory):
    """A run on one file, whose places follow an apostrophe."""
    rows, places = [], ("Italie", "Inde", "Iran")
    for name, verb, place, day in product(("Mira", "Omar"), ("voit", "aime", "quitte"), places, range(12)):
        text = f"{name} {verb} l'{place} {day}."
        start = text.index(place)
        rows.append({"text": text, "label": [[0, len(name), "PER"], [start, start + len(place), "LOC"]]})
    data = write(tmp_path_factory.mktemp("elisions") / "voyages.jsonl", rows)
    flags = {"epochs": 5, "learning_rate": 5e-3, "precision": "float32"}
    run("finetune", model=tiny_model, dataset=data, output_dir=data.with_name("run"), **flags)
    return data.with_name("run"), data


def test_cuts_are_learnt_from_the_training_spans_and_used_for_tagging(elisions):
    folder, data = elisions
    assert fetch_model(folder).record.cuts == ("apostrophes",)
    assert json.loads((folder / "metrics.json").read_text())["voyages"]["f1"] > 95
    assert f1_of_predict(folder, data) > 95


@pytest.mark.parametrize(
    ("text", "span", "cut"), [("Take 50mg", [5, 7], "digits"), ("서울에 간다", [0, 2], "characters")]
)
def test_other_cuts_are_learnt_too(text, span, cut, tiny_model, tmp_path):
    data = write(tmp_path / "a.jsonl", [{"text": f"{text} {number}", "label": [[*span, "X"]]} for number in range(20)])
    run("finetune", model=tiny_model, dataset=data, output_dir=tmp_path / "run", epochs=1)
    assert fetch_model(tmp_path / "run").record.cuts == (cut,)
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["a"]["unreachable"] == 0


def test_a_single_file_is_scored_whole_but_for_what_the_model_saw(elisions, models, capsys):
    folder, data = elisions
    held_out = json.loads((folder / "metrics.json").read_text())["voyages"]
    more = [{"text": f"Mira voit l'Inde en {year}.", "label": [[0, 4, "PER"], [12, 16, "LOC"]]} for year in range(5)]
    grown = write(data.with_name("renamed.jsonl"), more + json_lines(data))
    scores = scores_of(folder, grown)
    assert (scores["sentences"], scores["seen_and_left_out"]) == (
        held_out["sentences"] + 5,
        216 - held_out["sentences"],
    )
    assert (scores["also_in_training"], scores["sampled"]) == (0, False)
    assert scores_of(models[()], data)["sentences"] == 216

    scores = scores_of(folder, write(data.with_name("copy") / "test.jsonl", json_lines(data)).parent)
    assert 150 < scores["also_in_training"] < 200
    assert f"{scores['also_in_training']} of the 216 sentences are also in the training data" in capsys.readouterr().out


def test_labels_are_matched_as_tagging_matches_them(trained_run, tmp_path, capsys):
    lines = json_lines(trained_run / "predictions" / "sample.jsonl")

    def relabelled(name, rename):
        rows = [{"tokens": line["tokens"], "gold": [s | {"type": rename(s)} for s in line["gold"]]} for line in lines]
        return write(tmp_path / name / "test.jsonl", rows).parent

    expected = json.loads((trained_run / "metrics.json").read_text())["sample"]["f1"]
    mixed = relabelled(
        "mixed", lambda s: {"PER": "PERSON" if s["start"] else "PER", "ORG": "Organization"}.get(s["type"], s["type"])
    )
    assert scores_of(trained_run, mixed)["f1"] == pytest.approx(expected)

    strange = relabelled("strange", lambda s: {"LOC": "TOWN" if s["start"] % 2 else "LAND"}.get(s["type"], s["type"]))
    assert scores_of(trained_run, strange)["unknown_labels"] == ["LAND", "TOWN"]
    assert "never learnt the labels LAND, TOWN" in capsys.readouterr().out
    (tmp_path / "names.yaml").write_text("TOWN: location\nLAND: location\n")
    assert scores_of(trained_run, strange, type_names=tmp_path / "names.yaml")["f1"] == pytest.approx(expected)
    with pytest.raises(InerdError, match=r"cannot find 'GENE'.*Its types are: person"):
        scores_of(trained_run, relabelled("other", lambda _: "GENE"))


def test_a_run_and_its_report_explain_the_score(trained_run, tmp_path):
    scores = json.loads((trained_run / "metrics.json").read_text())["sample"]
    for label, of_type in scores["per_type"].items():
        row = scores["confusion"][label]
        assert (sum(row.values()), 100 * row.get(label, 0) / of_type["support"]) == (
            of_type["support"],
            pytest.approx(of_type["recall"]),
        )

    point = next(point for point in scores["by_threshold"] if point["threshold"] == 0.3)
    run(
        "evaluate", model=trained_run, dataset="sample", threshold=0.3, precision="float32", output_dir=tmp_path / "cut"
    )
    cut = json.loads((tmp_path / "cut" / "metrics.json").read_text())["sample"]
    assert [cut[name] for name in ("precision", "recall")] == pytest.approx(
        [point["precision"], point["recall"]], abs=0.01
    )
    assert cut["recall"] < scores["recall"] and cut["best_threshold"] is None

    run(
        "evaluate",
        model=trained_run,
        dataset="sample",
        split="validation",
        precision="float32",
        output_dir=tmp_path / "dev",
    )
    curve = json.loads((tmp_path / "dev" / "metrics.json").read_text())["sample"]["by_threshold"]
    assert scores["best_threshold"] == max(curve, key=lambda point: point["f1"])["threshold"]

    run("report", trained_run, output_dir=tmp_path / "report")
    errors = sum(len(mistakes(each)) for each in read_predictions(trained_run / "predictions" / "sample.jsonl"))
    for page in (trained_run / "errors/sample.html", tmp_path / "report/errors/1-sample.html"):
        assert Path(page).read_text().count("<dl>") == errors > 20
    report = (tmp_path / "report/report.md").read_text()
    assert "Confusions: " in report and f"{point['precision']:.2f}" in report
    assert 'href="errors/1-sample.html"' in (tmp_path / "report/report.html").read_text()


def test_a_model_without_its_hashes_is_still_not_scored_on_its_own_file(tiny_model, tmp_path, no_wandb):
    rows = [{"tokens": ["Ada", f"saw{number}", "it"], "tags": ["B-PER", "O", "O"]} for number in range(60)]
    (data := tmp_path / "mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run("finetune", dataset=data, model=tiny_model, epochs=1, output_dir=tmp_path / "run")
    (tmp_path / "run/model/seen.safetensors").unlink()
    run("evaluate", dataset=data, model=tmp_path / "run", output_dir=tmp_path / "again")
    first, again = (json_lines(tmp_path / name / "predictions/mine.jsonl") for name in ("run", "again"))
    assert [row["tokens"] for row in again] == [row["tokens"] for row in first]
