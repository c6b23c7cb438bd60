import unicodedata

import pytest
from hypothesis import given, settings
from tagging import TYPES, save_tagging_model
from test_words import texts
from tiny import sample_sentences, save_tiny_model

from inerd_train import InerdError, Tagger
from inerd_train.corpora.catalogue import NAMES
from inerd_train.decoding import tagger as tagger_module
from inerd_train.decoding.wanted_types import choose_types
from inerd_train.models.record import ModelRecord, TrainingCorpus

TEXTS = [f"Ada moved to Paris in {year}. Smith's firm, Acme, stayed in New York." for year in range(1990, 2010)]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return Tagger.from_pretrained(save_tagging_model(tmp_path_factory.mktemp("model")))


def places(found):
    return [[entity[:4] for entity in entities] for entities in found]


@settings(max_examples=60)
@given(text=texts)
def test_offsets_point_into_the_text_as_given(tagger, text):
    position = 0
    for entity in tagger.tag([text])[0]:
        assert text[entity.start : entity.end] == entity.text
        assert position <= entity.start < entity.end
        assert 0 <= entity.score <= 1
        position = entity.end


def test_raw_text_gives_the_entities_of_its_words(tagger):
    words = ["Smith", "'s", "firm", ",", "Acme", ",", "left", "New", "York", "."]
    [from_words] = tagger.tag_words([words])
    [from_text] = tagger.tag([" Smith's firm, Acme, left New\r\nYork."])
    assert from_words
    assert [entity.text for entity in from_words] == [" ".join(words[e.start : e.end]) for e in from_words]
    assert [("".join(e.text.split()), e.type) for e in from_text] == [
        ("".join(e.text.split()), e.type) for e in from_words
    ]


@pytest.mark.parametrize("hyphen", ["-", " - "])
def test_hyphens_are_cut_as_in_the_training_corpus(tmp_path, hyphen):
    tagger = Tagger.from_pretrained(save_tagging_model(tmp_path, cuts=("hyphens",) * (hyphen != "-")))
    text = "Jean-Paul runs a London-based anti-Acme firm"
    [from_text], [from_words] = tagger.tag([text]), tagger.tag_words([text.replace("-", hyphen).split()])
    assert from_words
    assert [entity[3:] for entity in from_text] == [entity[3:] for entity in from_words]


def test_combining_accents_read_as_composed_ones(tagger):
    text = "Zoë met René and José at the café in Besançon."
    composed, combining = tagger.tag([text, unicodedata.normalize("NFD", text)])
    assert composed
    assert [unicodedata.normalize("NFC", entity.text) for entity in combining] == [entity.text for entity in composed]


def test_empty_input(tagger):
    assert tagger.tag([]) == tagger.tag_words([]) == []
    assert tagger.tag(["", " \n"]) == tagger.tag_words([[], []]) == [[], []]


def test_batches_do_not_change_the_result(tagger, monkeypatch):
    whole = tagger.tag(["", *TEXTS, " ".join(TEXTS)])
    monkeypatch.setattr(tagger_module, "WORDS_PER_CALL", 50)
    assert places(tagger.tag(iter(["", *TEXTS, " ".join(TEXTS)]))) == places(whole)
    assert [entity.text for entity in whole[-1]] == [entity.text for entities in whole[:-1] for entity in entities]


def test_a_sentence_longer_than_the_context_is_tagged_to_its_end(tagger):
    words = [word for sentence in sample_sentences() for word in sentence.words if word.isalpha()][:2000]
    text = " ".join(words)
    assert len(words) > 3 * 512
    assert {4 * entity.start // len(text) for entity in tagger.tag([text])[0]} == {0, 1, 2, 3}


def test_threshold(tagger):
    everything = tagger.tag(TEXTS)
    scores = sorted(entity.score for entities in everything for entity in entities)
    threshold = (scores[0] + scores[-1]) / 2
    assert places(tagger.tag(TEXTS, threshold=threshold)) == places(
        [[entity for entity in entities if entity.score >= threshold] for entities in everything]
    )


def test_asking_for_one_type_does_not_retype_the_others(tagger):
    everything = tagger.tag(TEXTS)
    assert {entity.type for entities in everything for entity in entities} == set(tagger.types) == set(TYPES)
    for typed in ["Person", "per", ["PER"]]:
        name = typed if isinstance(typed, str) else typed[0]
        expected = [[e._replace(type=name) for e in entities if e.type == "PER"] for entities in everything]
        assert places(tagger.tag(TEXTS, types=typed)) == places(expected)


def test_a_list_that_leaves_no_room_and_an_unknown_precision_are_refused(tmp_path):
    folder = save_tagging_model(tmp_path, reads_type_list=True)
    with pytest.raises(InerdError, match="no room for text"):
        Tagger.from_pretrained(folder).tag(TEXTS, types=map(str, range(500)))
    with pytest.raises(InerdError, match=r"'float16'. Choose from bf16, float32, int8"):
        Tagger.from_pretrained(folder, precision="float16")


def coarse(names, *corpora, reads_type_list=True):
    return ModelRecord(
        "tiny",
        types={name: name for name in names},
        reads_type_list=reads_type_list,
        stages=["coarse-tune"],
        corpora=[
            TrainingCorpus(name, "coarse-tune", types, "", "its makers" * (name in NAMES)) for name, types in corpora
        ],
    )


def test_a_coarse_tuned_model_reads_only_the_wanted_types():
    wanted = choose_types(coarse(TYPES.values()), ["side_effect", "Organization", "Organization"])
    assert wanted[:2] == (
        ["side effect", "organisation"],
        {"side effect": "side_effect", "organisation": "Organization"},
    )


def test_known_types_are_read_within_the_shortest_list_that_the_model_learnt_them_in():
    short = {"PER": "person", "LOC": "location"}
    card = coarse([*TYPES.values(), "protein"], ("long", TYPES), ("short", short), ("bio", {"P": "protein"}))
    assert choose_types(card, ["Person"])[:2] == (["person", "location"], {"person": "Person"})
    assert choose_types(card, ["organisation", "person"]).listed == list(TYPES.values())
    assert choose_types(card, ["protein", "person"]).listed == ["protein", "person"]


@pytest.mark.parametrize("reads_type_list", [True, False])
def test_a_model_of_several_corpora_tags_with_a_list_that_was_validated(reads_type_list):
    names = ["protein", "drug", *TYPES.values()]
    corpora = ("conll2003", TYPES), ("jnlpba", {"protein": "protein"}), ("trials", {"DRUG": "drug"})
    record = coarse(names, *corpora[:2], reads_type_list=reads_type_list)
    assert choose_types(record, None).listed == list(TYPES.values())
    assert choose_types(record, ["protein"]).listed == ["protein"]
    assert choose_types(coarse(names, *corpora, reads_type_list=reads_type_list), None).listed == ["drug"]
    if not reads_type_list:
        with pytest.raises(InerdError, match="Its types are: person, organisation, location; or protein"):
            choose_types(record, ["person", "protein"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tagger: tagger.tag("Ada left."), r"tag\(\[text\]\)"),
        (lambda tagger: tagger.tag(["Ada", None]), "text 1 is of type NoneType"),
        (lambda tagger: tagger.tag([["Ada", "left"]]), "call tag_words"),
        (lambda tagger: tagger.tag_words("Ada left"), "list of word lists"),
        (lambda tagger: tagger.tag_words(["Ada", "left"]), "list of word lists"),
        (lambda tagger: tagger.tag_words([["Ada", 7]]), "word of type int"),
        (lambda tagger: tagger.tag_words([["a" * 10_001]]), "limit is 10,000"),
        (lambda tagger: tagger.tag(TEXTS, threshold=50), "from 0 to 1"),
        (lambda tagger: tagger.tag(TEXTS, types=[]), "0 types"),
        (lambda tagger: tagger.tag(TEXTS, types=[" "]), "1 to 200 characters"),
        (lambda tagger: tagger.tag(TEXTS, types=["PER", "person"]), "mean the same"),
        (lambda tagger: tagger.tag(TEXTS, types=map(str, range(1001))), "1 to 1,000"),
        (lambda tagger: tagger.tag(TEXTS, types=["people"]), "cannot find 'people'.*person, organisation, location"),
    ],
)
def test_misuse_is_named(tagger, call, message):
    with pytest.raises(InerdError, match=message):
        call(tagger)


def test_an_untuned_model_is_refused(tmp_path):
    with pytest.raises(InerdError, match=r"has not been trained.*inerd finetune"):
        Tagger.from_pretrained(save_tiny_model(tmp_path))
