"""A small model learns what the grammar allows: repeated words, nested entities, and text in another case."""

import json
from random import Random

import pytest
from commands import predicted, run
from tiny import DIGITS, save_tiny_model
from transformers import AutoModelForCausalLM

from inerd_train import GrammarLogitsProcessor, InerdError, Tagger
from inerd_train.models.source import fetch_model

NAMES, TOWNS = ["Ada", "John", "Mira", "Omar"], ["Oslo", "Paris", "Lima"]
PATTERNS = [
    "[PER {a}] met [PER {b} Holt] in [LOC {town}] and then called [PER {a} Smith] .",
    "New rules apply in [LOC New York] .",
    "[LOC New York] has {n} parks , said [PER {b}] in [YEAR 19{n}5] .",
    "[PER {a}] left the [ORG Bank of [LOC {town}]] for the [ORG [LOC {town}] Opera] .",
]
LEARN = {"epochs": 12, "learning_rate": 5e-3, "precision": "float32", "max_eval_sentences": 12}

pytestmark = pytest.mark.usefixtures("no_wandb")


def labelled(marked):
    words, spans, opened = [], [], []
    for part in marked.replace("]", " ]").split():
        if part.startswith("["):
            opened.append((len(words), part[1:]))
        elif part == "]":
            start, label = opened.pop()
            spans.append((start, len(words), label))
        else:
            words.append(part)
    return words, sorted(spans, key=lambda span: (span[0], -span[1]))


def made_up(count, seed):
    random = Random(seed)
    fillings = (
        {"a": random.choice(NAMES), "b": random.choice(NAMES), "town": random.choice(TOWNS)} for _ in range(count)
    )
    return [labelled(PATTERNS[n % 4].format(**each, n=random.randint(1, 9))) for n, each in enumerate(fillings)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    (folder / "data").mkdir()
    for seed, (split, count) in enumerate({"train": 240, "validation": 12, "test": 12}.items()):
        rows = [{"tokens": words, "gold": spans} for words, spans in made_up(count, seed)]
        (folder / "data" / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"dataset": folder / "data", "model": save_tiny_model(folder / "base", style=DIGITS, initializer_range=0.05)}


@pytest.fixture(scope="module")
def nested_run(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested") / "run"
    run("finetune", output_dir=folder, recase=0.3, **inputs, **LEARN)
    return folder


def test_every_entity_is_found_at_its_own_place_outer_before_inner(nested_run):
    sentences, gold = zip(*made_up(12, seed=2), strict=True)
    assert predicted(nested_run, "data") == list(gold)
    assert json.loads((nested_run / "metrics.json").read_text())["data"]["per_type"]["LOC"]["support"] == 15

    tagger = Tagger.from_pretrained(nested_run, precision="float32")
    (entities,) = tagger.tag(["Ada left the Bank of Oslo for the Oslo Opera."])
    assert [entity.text for entity in entities] == ["Ada", "Bank of Oslo", "Oslo", "Oslo Opera", "Oslo"]

    processor = GrammarLogitsProcessor.from_pretrained(nested_run / "model", sentences)
    output = AutoModelForCausalLM.from_pretrained(nested_run / "model").generate(
        **processor.inputs(), logits_processor=[processor], max_new_tokens=processor.max_new_tokens
    )
    assert processor.spans(output) == list(gold)


def test_recasing_teaches_lower_case(nested_run):
    tagger = Tagger.from_pretrained(nested_run, precision="float32")
    assert [[e.text for e in each] for each in tagger.tag(["new rules apply in new york."])] == [["new york"]]


def test_flattened_data_gives_a_flat_model_even_from_a_nested_one(inputs, nested_run, tmp_path):
    flags = inputs | LEARN | {"model": nested_run, "epochs": 1}
    run("finetune", output_dir=tmp_path / "flat", overlaps="longest", **flags)
    assert not fetch_model(tmp_path / "flat").record.format.nested
    (entities,) = Tagger.from_pretrained(tmp_path / "flat").tag(["Ada left the Bank of Oslo for the Oslo Opera."])
    assert [entity.text for entity in entities] == ["Ada", "Bank of Oslo", "Oslo Opera"]


def test_the_papers_format_refuses_nesting_and_has_neither_skips_nor_recasing(inputs, tmp_path):
    flags = inputs | {"recipe": "paper", "epochs": 0.1, "max_eval_sentences": 2}
    with pytest.raises(InerdError, match="--overlaps longest"):
        run("finetune", output_dir=tmp_path / "refused", **flags)
    run("finetune", output_dir=tmp_path / "paper", overlaps="longest", **flags)
    assert not fetch_model(tmp_path / "paper").record.format.skips
    assert "recase: 0.0" in (tmp_path / "paper" / "config.yaml").read_text()
    assert not (tmp_path / "paper" / "model" / "word_terms.safetensors").exists()
