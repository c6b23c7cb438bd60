"""Types by name: "none", descriptions, drawn lists and corpora of many types."""

import json
from collections import Counter
from functools import cache
from random import Random

import pytest
import torch
from commands import json_lines, run
from tiny import tiny_network, tiny_tokenizer
from transformers import AutoModelForCausalLM

from inerd_train import GrammarLogitsProcessor, InerdError, Tagger
from inerd_train.corpora.catalogue import CATALOGUE, ZERO_SHOT
from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span
from inerd_train.corpora.opening import open_corpora
from inerd_train.corpora.type_names import read_type_names
from inerd_train.corpora.wording import read_wordings
from inerd_train.decoding.decoder import Decoder, Request
from inerd_train.decoding.wanted_types import choose_types
from inerd_train.models.record import ModelRecord
from inerd_train.sequences.cache import prepare_split
from inerd_train.sequences.format import Format, Mention
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.training.lists import GroupLists

REJECTING = Format().for_training(varied_lists=True)
pytestmark = pytest.mark.usefixtures("no_wandb")


@cache
def vocabulary():
    return Vocabulary(tiny_tokenizer())


@pytest.fixture(scope="module")
def coarse(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("coarse") / "run"
    flags = {"learning_rate": 5e-3, "precision": "float32", "epochs": 3}
    run("coarse-tune", dataset="sample", model=tiny_model, output_dir=folder, **flags)
    return folder


def test_the_list_holds_descriptions_and_ends_with_none():
    grammar = Grammar(vocabulary(), REJECTING, ["drug", "city"], {"drug": "a medicine <ES>"})
    assert vocabulary().text(grammar.prefix[1:]) == "drug<TCS> a medicine <ES><ES> city<ES> none<ES>"
    assert grammar.prefix.count(grammar.markers.entity) == 3


def test_a_rejected_mention_is_not_returned_and_a_users_own_none_is():
    network, words = tiny_network(word_terms=True)
    grammar = Grammar(words, REJECTING, ["none", "person"])
    gold = [Mention(0, 1, 1), Mention(2, 3, grammar.rejected), Mention(4, 5, 0)]
    request = Request(words.sentence(["Ada", "left", "Paris", "for", "Rome"]), grammar, gold)
    Decoder(network).decode([request])
    assert [mention[:3] for mention in request.mentions] == [(0, 1, 1), (4, 5, 0)]
    assert len({ids[0] for ids in grammar.type_ids}) == 3


def drawn(sentences, types, times=300, room=600):
    split = CorpusSplit(str(hash(repr(sentences))), lambda: iter(sentences))
    corpus = Corpus("made-up", types, {"train": split}, wordings=("general",))
    lists = GroupLists(prepare_split(corpus, "train", "any-type", vocabulary), vocabulary(), REJECTING, room, 0.1)
    return [lists.draw(range(min(8, len(sentences))), Random(seed)) for seed in range(times)]


def test_a_mention_takes_its_narrowest_listed_name_or_else_none():
    sentence = Sentence(["Rome", "is", "in", "Italy"], [Span(0, 1, "location-GPE"), Span(3, 4, "location-GPE")])
    wordings = read_wordings("general")
    ways = {name: {name, *wordings[name].also} for name in ("city", "country", "country or city", "location")}
    seen = Counter()
    for grammar, (answers,) in drawn([sentence], CATALOGUE["fewnerd"].types, room=2000):
        for own, answer in zip(("city", "country"), answers, strict=True):
            listed = [name for name in (own, "country or city", "location") if ways[name] & {*grammar.type_names}]
            assert grammar.type_names[answer] in ways[listed[0]] if listed else answer == grammar.rejected
            seen[listed[0] if listed else "none"] += 1
        seen["described"] += grammar.markers.type_content in grammar.prefix
        seen["synonym"] += "town" in grammar.type_names
    assert len(+seen) == 7 and seen["described"] < 150


def test_a_narrower_name_is_not_listed_beside_a_mention_that_may_or_may_not_have_it():
    sentence = Sentence(["Ada", "smiled"], [Span(0, 1, "person-artist/author")])
    listed = {name for each in drawn([sentence], CATALOGUE["fewnerd"].types) for name in each.grammar.type_names}
    assert "artist" in listed and not listed & {"writer", "musician", "painter"}


def test_a_list_is_cut_to_its_room_and_what_it_loses_becomes_none():
    sentences = [Sentence(["a", "b"], [Span(0, 1, str(n)), Span(1, 2, str(n + 8))]) for n in range(8)]
    for grammar, answers in drawn(sentences, {str(n): f"kind {n}" for n in range(3000)}, 20, room=40):
        assert len(grammar.prefix) <= 40
        for (_, spans), places in zip(sentences, answers, strict=True):
            names = [f"kind {span.type}" for span in spans]
            assert [[*grammar.type_names, None][p] for p in places] == [
                name if name in grammar.type_names else None for name in names
            ]


def test_every_built_in_type_has_a_description_and_every_broader_type_exists():
    for entry in CATALOGUE.values():
        assert all(read_wordings(*entry.wordings)[name].means for name in entry.types.values())
    (assorted,) = open_corpora(["assorted"])
    wordings = read_wordings(*assorted.wordings)
    named = {name for each in wordings.values() for name in (each.within, *(kind.name for kind in each.kinds))}
    assert (named - {None}) | assorted.types.keys() <= wordings.keys()


def test_the_model_reads_exactly_the_list_that_it_is_given(coarse):
    tagger = Tagger.from_pretrained(coarse, precision="float32")
    grammar = tagger.search({"Person": "someone", "JOB_TITLE": None, "RNA": ""}).grammar
    assert grammar.vocabulary.text(grammar.prefix[1:]) == "person<TCS> someone<ES> job title<ES> RNA<ES> none<ES>"
    assert tagger.search(["person"]).grammar.type_names == ["person"]


def test_generate_agrees_with_the_tagger_under_descriptions(coarse):
    sentences = [each.words for each in open_corpora(["sample"])[0].splits["test"].read()][:12]
    described = {"person": "the name and the man", "person name": "", "location": "the city"}
    lm = AutoModelForCausalLM.from_pretrained(coarse / "model", dtype=torch.float32)
    processor = GrammarLogitsProcessor.from_pretrained(coarse, sentences, {n: n for n in described}, lm, described)
    output = lm.generate(**processor.inputs(), logits_processor=[processor], max_new_tokens=processor.max_new_tokens)
    found = Tagger.from_pretrained(coarse, precision="float32").tag_words(sentences, described)
    assert any(found)
    assert processor.spans(output) == [[(e.start, e.end, e.type) for e in entities] for entities in found]


def test_generate_reads_descriptions_of_the_models_own_types(coarse):
    def prompt(**options):
        return GrammarLogitsProcessor.from_pretrained(coarse, [["Ada"]], **options).inputs()["input_ids"].tolist()

    own = {name: name for name in Tagger.from_pretrained(coarse).types}
    described = {"person": "someone"}
    assert prompt(descriptions=described) == prompt(types=own, descriptions=described) != prompt()
    with pytest.raises(InerdError, match="'planet' has a description, but the types are person, "):
        prompt(descriptions={"planet": "a world"})


def test_one_file_gives_names_and_descriptions_to_predict_and_evaluate(coarse, tmp_path):
    names, text = tmp_path / "types.yaml", "Maria Lopez moved to Oslo with John Smith."
    names.write_text("who: {name: person, description: someone}\nlocation: a place on the map\nADR: side effect\n")
    said = read_type_names(names)
    assert said == {"who": ("person", "someone"), "location": ("", "a place on the map"), "ADR": ("side effect", "")}
    (tmp_path / "in.txt").write_text(text)
    for _ in range(2):  # The second time, it resumes.
        run("predict", tmp_path / "in.txt", model=coarse, type_names=names, output=tmp_path / "out.jsonl")
    (expected,) = Tagger.from_pretrained(coarse).tag([text], said)
    assert expected
    assert [e["type"] for e in json_lines(tmp_path / "out.jsonl")[0]["entities"]] == [e.type for e in expected]
    (sample,) = open_corpora(["sample"], type_names=names)
    assert sample.descriptions == {"person": "someone", "location": "a place on the map"}
    run("evaluate", model=coarse, dataset="sample", type_names=names, output_dir=tmp_path / "run")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["sample"]["described"]


def test_a_fine_tuned_model_keeps_its_list_and_descriptions_and_refuses_others(coarse, tmp_path):
    (names := tmp_path / "types.yaml").write_text("PER: a human being\n")
    flags = {"dataset": "sample", "type_names": names}
    run("finetune", model=coarse, output_dir=tmp_path / "run", max_train_sentences=16, epochs=1, **flags)
    tagger = Tagger.from_pretrained(tmp_path / "run")
    for types in (None, ["LOC"], {"PER": "a human being"}):
        assert tagger.search(types).wanted.descriptions == {"person": "a human being"}
        assert tagger.search(types).grammar.rejected == 4
    with pytest.raises(InerdError, match="has not learnt to read descriptions"):
        tagger.tag(["Ada left."], {"PER": "an animal"})


@pytest.mark.parametrize("types", [{"drug": 3}, {"drug": "x" * 1001}, {"": "a medicine"}])
def test_faulty_descriptions_are_refused(coarse, types):
    with pytest.raises(InerdError, match=r"description of|a type is a name"):
        Tagger.from_pretrained(coarse).search(types)


def nuner_row(text, *quoted):
    return {"input": text, "output": str([" <> ".join(each) for each in quoted])}


def test_mentions_without_offsets_are_found_at_every_whole_place(tmp_path, capsys):
    turns = ["Text: Ada met Ada. Rome fell.", "I've read this text."]
    turns += ["What describes Person in the text?", '["Ada"]', "What describes dog in the text?", "[]"]
    rows = [
        nuner_row("York is not New York or Yorkshire", ("York", "City"), ("New York", "state"), ("Leeds", "city")),
        nuner_row("We use rust daily", ("Rust", "Programming_Language", "a description")),
        nuner_row("In New\u00a0Delhi", ("New Delhi", "city")),
        nuner_row("我住在北京", ("北京", "city")),
        {"input": "Broken", "output": "['a <> b'"},
        {"input": "Also broken", "output": "__import__('os')"},
        {"id": "1", "conversations": [{"from": "human", "value": turn} for turn in turns]},
    ]
    (tmp_path / "test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert [sentence.spans for sentence in open_corpora([str(tmp_path)])[0].splits["test"].read()] == [
        [(0, 1, "city"), (3, 5, "state")],
        [(2, 3, "programming language")],
        [(1, 3, "city")],
        [(3, 5, "city")],
        [(0, 1, "person"), (2, 3, "person")],
        [],
    ]
    said = capsys.readouterr().err
    assert "2 malformed rows" in said and "1 mentions that are not in their text" in said


def test_a_corpus_of_thousands_of_types_trains_and_is_scored_on_short_lists(tiny_model, tmp_path):
    (tmp_path / "nuner").mkdir()
    rows = [nuner_row(f"Item{n} lies near Oslo", (f"Item{n}", f"kind {n}"), ("Oslo", "city")) for n in range(2500)]
    (tmp_path / "nuner/train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = {"dataset": "nuner", "data_dir": tmp_path, "model": tiny_model, "max_eval_sentences": 20}
    run("coarse-tune", output_dir=tmp_path / "run", corpus_sentences="nuner=48", **flags)
    assert json_lines(tmp_path / "run/history.jsonl")[-1]["step"] == 3
    assert json.loads((tmp_path / "run/metrics.json").read_text())["nuner"]["short_lists"]
    assert "model-labelled" in (tmp_path / "run/model/README.md").read_text()
    assert ModelRecord.read(tmp_path / "run/model").types == {}
    with pytest.raises(InerdError, match="no types of its own"):
        Tagger.from_pretrained(tmp_path / "run").tag(["Ada left."])
    with pytest.raises(InerdError, match="needs the default format"):
        run("coarse-tune", output_dir=tmp_path / "paper", loss="full", **flags)


def test_the_zero_shot_sets_are_scored_and_a_trained_one_is_marked(tiny_model, tmp_path, capsys):
    for name in ZERO_SHOT:
        (tmp_path / name).mkdir()
        labels = [*CATALOGUE[name].types] * 5
        rows = [[("Ada", f"B-{label}"), (f"w{number}", "O")] for number, label in enumerate(labels)]
        order = -1 if name.startswith("mit") else 1
        content = "\n".join("".join("\t".join(cells[::order]) + "\n" for cells in row) for row in rows)
        for split in CATALOGUE[name].splits:
            (tmp_path / name / f"{split}.txt").write_text(content)
    flags = {"data_dir": tmp_path, "max_eval_sentences": 4}
    run("coarse-tune", dataset="mit_movie", model=tiny_model, output_dir=tmp_path / "run", **flags)
    run("evaluate", dataset="zero-shot", model=tmp_path / "run", descriptions=True, output_dir=tmp_path / "z", **flags)
    metrics = json.loads((tmp_path / "z/metrics.json").read_text())
    assert tuple(metrics) == ZERO_SHOT and all(scores["described"] for scores in metrics.values())
    assert [name for name, scores in metrics.items() if scores["trained_on"]] == ["mit_movie"]
    assert [name for name, scores in metrics.items() if "f1_without_misc" in scores] == list(ZERO_SHOT[:5])
    assert "no zero-shot score" in capsys.readouterr().out


def test_a_long_name_that_an_older_model_learnt_is_still_its_name():
    name = "an adverse reaction to a drug"
    record = ModelRecord("tiny", types={"ADR": name}, stages=["finetune"])
    assert choose_types(record, {"ADR": name}) == ([name], {name: "ADR"}, {})
