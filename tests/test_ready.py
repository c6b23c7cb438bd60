"""The model inside the package. Most of these need its base in the Hub's cache: `inerd prepare --model ready`."""

import json
import subprocess
import sys

import pytest
from commands import run

from inerd_train import InerdError, Tagger
from inerd_train.corpora.catalogue import ZERO_SHOT
from inerd_train.models.record import ModelRecord
from inerd_train.models.source import READY_FOLDER, fetch_model
from inerd_train.study.recipes import recipe_settings


@pytest.fixture(scope="module")
def tagger():
    try:
        fetch_model("ready")
    except InerdError:
        pytest.skip("run `inerd prepare --model ready --dataset sample` for the ready model's base")
    return Tagger.from_pretrained()


def found(tagger, text, types):
    return [(entity.text, entity.type) for entity in tagger.tag([text], types)[0]]


def test_it_is_small_and_made_by_its_recipe_from_data_that_allows_commercial_use():
    assert sum(path.stat().st_size for path in READY_FOLDER.iterdir()) <= 10_000_000
    record = ModelRecord.read(READY_FOLDER)
    assert [corpus.name for corpus in record.corpora] == recipe_settings("ready", "coarse-tune")["dataset"]
    assert record.trained_on <= {"fewnerd", "wnut17", "ncbi_disease", "jnlpba", "assorted"}
    card = (READY_FOLDER / "README.md").read_text()
    assert all(corpus.licence in card for corpus in record.corpora)
    assert all(name in card.replace("\\_", "_") for name in ZERO_SHOT)


def test_the_command_needs_no_model(tagger):
    command = [sys.executable, "-m", "inerd_train", "predict", "--types", "person", "company", "city"]
    printed = subprocess.check_output(command, input="Ada joined Siemens in Munich.", text=True)
    entities = [(entity["text"], entity["type"]) for entity in json.loads(printed)["entities"]]
    assert entities == [("Ada", "person"), ("Siemens", "company"), ("Munich", "city")]


def test_a_type_asked_for_alone_takes_no_others_mentions(tagger):
    assert found(tagger, "Maria Lopez moved to Paris.", ["person"]) == [("Maria Lopez", "person")]
    abstract = "Mutations in the BRCA1 gene raise the risk of breast cancer."
    assert found(tagger, abstract, ["disease"]) == [("breast cancer", "disease")]


def test_a_description_finds_a_type_that_its_name_does_not_tell(tagger):
    text, types = "She takes metformin for her diabetes.", {"X1": "a drug or medicine", "X2": "a disease or illness"}
    assert found(tagger, text, types) == [("metformin", "X1"), ("diabetes", "X2")]


def test_a_fine_tune_starts_from_it(tagger, tmp_path, no_wandb):
    flags = {"max_train_sentences": 4, "max_eval_sentences": 10, "epochs": 1, "learning_rate": 1e-6}
    run("finetune", model="ready", dataset="sample", output_dir=tmp_path, **flags)
    assert json.loads((tmp_path / "metrics.json").read_text())["sample"]["f1"] > 60
    assert ModelRecord.read(tmp_path / "model").stages == ["coarse-tune", "finetune"]


def test_spacy_needs_no_model_and_takes_descriptions(tagger):
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("inerd", config={"types": {"city": "a large town"}})
    assert [(span.text, span.label_) for span in nlp("Ada moved to Paris.").ents] == [("Paris", "city")]


def test_the_usual_labels_work_as_names(tagger):
    assert found(tagger, "Maria Lopez moved to Paris.", ["PER", "LOC"]) == [("Maria Lopez", "PER"), ("Paris", "LOC")]
