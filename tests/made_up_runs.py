"""Run folders with made-up predictions, for testing reports without training."""

import json
import random
from dataclasses import asdict

import yaml

from inerd_train.corpora.corpus import Span
from inerd_train.runs.predictions import Prediction, ScoredSpan, Unplaced, write_predictions
from inerd_train.runs.scores import score
from inerd_train.runtime.settings import EvaluateSettings, TrainSettings

LABELS = ["person", "creative-work", "art/film"]


def made_up_predictions(data, model, accuracy=0.8, sentences=30, labels=LABELS, free=False):
    """`data` seeds the words and the gold spans, `model` the mistakes."""
    text, noise = random.Random(data), random.Random(model)
    predictions = []
    for _ in range(sentences):
        words = [f"word{text.randrange(3)}" for _ in range(12)]
        places = [Span(start, start + text.randint(1, 2), text.choice(labels)) for start in range(0, 12, 3)]
        gold = [span for span in places if text.random() < 0.6]
        predicted = []
        for span in places:
            if noise.random() < accuracy:
                guesses = [span if span in gold else None]
            else:
                guesses = [None, span, span._replace(end=span.end + 1), span._replace(type=noise.choice(labels))]
            if guess := noise.choice(guesses):
                predicted.append(ScoredSpan(*guess, noise.random()))
        invented = [Unplaced("nowhere", noise.choice([*labels, "no such type"]))] * (free and noise.random() < 0.2)
        predictions.append(Prediction(words, gold, predicted, invented))
    return predictions


def write_run(
    folder,
    command="finetune",
    corpora=("wnut17",),
    *,
    parent=None,
    origin="org/small",
    state="finished",
    cause="",
    accuracy=0.8,
    data="",
    types="",
    weights="",
    labels=LABELS,
    partial=False,
    **given,
):
    model = {"name": origin, "origin": origin, "parameters": 82_000_000, "stages": [], "coarse_datasets": []}
    if parent:
        before = yaml.safe_load((parent / "config.yaml").read_text())
        model = before["model"] | {"name": str(parent), "stages": [*before["model"]["stages"], before["command"]]}
        if before["command"] == "coarse-tune":
            model["coarse_datasets"] = [*model["coarse_datasets"], *before["data"]]
    kind = EvaluateSettings if command == "evaluate" else TrainSettings
    settings = asdict(kind(dataset=list(corpora), model=model["name"], output_dir=str(folder), **given))
    config = {
        "format_version": 1,
        "command": command,
        "settings": settings,
        "model": model,
        "data": {
            name: {split: f"{name}{split}{data}" for split in ("train", "validation", "test")} for name in corpora
        },
        "versions": {"torch": "2"},
        "identity": {"model": weights, "dataset": [f"{name} {data}{types}" for name in corpora]},
        "wandb_id": f"id{random.Random(str(folder)).getrandbits(32):x}",
    }
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (folder / "status.json").write_text(json.dumps({"state": state, "cause": cause}))

    def predict(split, luck, decoding):
        made = {}
        for name in corpora:
            sentences = f"{name}{split}{data}{settings['max_eval_sentences']}"
            seed = settings["seed"] if parent or command != "evaluate" else None
            mistakes = f"{name}{model['stages']}{command}{seed}{luck}"
            made[name] = made_up_predictions(sentences, mistakes, accuracy, labels=labels, free=decoding == "free")
        return made

    def save(place, made):
        for name, predictions in made.items():
            write_predictions(folder / place / f"{name}.jsonl", predictions)

    if command != "evaluate":
        history, best = [], -1
        for step in range(1, 4):
            clocks = {"step": step, "epoch": float(step), "seconds": 2.0 * step}
            history.append(
                clocks
                | {
                    "loss": 1 / step,
                    "grad_norm": 1.0,
                    "learning_rate": 1e-4,
                    "tokens_per_second": 500.0,
                    "share_of_peak": 0.4,
                    "peak_memory_gib": 3.0,
                }
            )
            made = predict("validation", step, settings["validation_decoding"])
            merged = score([row for rows in made.values() for row in rows])
            validation = {"validation": {name: score(rows) for name, rows in made.items()}, "best": merged["f1"] > best}
            history.append(clocks | validation | {"f1": merged["f1"], "set_f1": merged["set_f1"]})
            if merged["f1"] > best:
                best = merged["f1"]
                save("predictions/validation", made)
        (folder / "history.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in history))
    if state == "finished":
        split, decoding = settings.get("split", "test"), settings.get("decoding", "informed")
        made = predict(split, 0, decoding)
        save("predictions", made)
        marks = {
            "split": split,
            "decoding": decoding,
            "partial": partial,
            "sampled": bool(settings["max_eval_sentences"]),
        }
        (folder / "metrics.json").write_text(json.dumps({name: score(rows) | marks for name, rows in made.items()}))
    return folder


def write_study(folder, seeds=(0, 1), corpora=("conll2003", "wnut17"), origin="huggyllama/llama-7b"):
    """Every kind of run of the paper, laid out as `inerd submit` does. The ablation is on the first corpus."""
    first = corpora[:1]
    runs = []
    for seed in seeds:

        def add(name, command, on, seed=seed, **more):
            runs.append(f"seed-{seed}/{name}")
            return write_run(folder / runs[-1], command, on, origin=origin, seed=seed, **more)

        coarse = add("coarse-tune", "coarse-tune", corpora, validation_decoding="free", accuracy=0.7)
        tuned = [add(f"finetune/{name}", "finetune", [name], parent=coarse, accuracy=0.9) for name in corpora]
        direct = add("direct", "finetune", first)
        add("free", "evaluate", first, parent=coarse, decoding="free", accuracy=0.6)
        add("untuned", "evaluate", first, accuracy=0.1)
        add("untuned-free", "evaluate", first, decoding="free", accuracy=0.0)
        add("finetune-free", "evaluate", first, parent=tuned[0], decoding="free")
        add("direct-free", "evaluate", first, parent=direct, decoding="free", accuracy=0.75)
    (folder / "study.json").write_text(json.dumps({"format_version": 1, "runs": runs}))
    return folder
