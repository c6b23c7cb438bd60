import shutil
import warnings

import pytest
import spacy
from spacy.tokens import Doc, DocBin
from tagging import save_tagging_model

import inerd_train.serving.spacy_component  # noqa: F401  test_wheel.py tests the entry point that makes this needless.
from inerd_train import InerdError, Tagger
from inerd_train.sequences.format import Format

pytestmark = pytest.mark.filterwarnings("ignore:An entity starts or ends inside a token")

TEXTS = ["Ada moved to New York in May .", "", " \n", "😀 Zoë  left\r\nRome for 北京 and Oslo/Bergen.", "Tom met Eve"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tagging_model(tmp_path_factory.mktemp("model"), format=Format(nested=True))


@pytest.fixture(scope="module")
def tagger(model):
    return Tagger.from_pretrained(model, precision="float32")


def pipeline(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("inerd", config={"model": str(model), "precision": "float32", **config})
    return nlp


def exact(doc):
    group = doc.spans["inerd"]
    return [(*offsets, span.label_) for span, offsets in zip(group, group.attrs["offsets"], strict=True)]


def expected(tagger, texts, **options):
    return [[(e.start, e.end, e.type) for e in entities] for entities in tagger.tag(texts, **options)]


def test_all_entities_are_spans_and_the_outer_ones_are_ents(model, tagger):
    docs = list(pipeline(model).pipe(TEXTS))
    assert list(map(exact, docs)) == expected(tagger, TEXTS)
    assert sum(len(doc.spans["inerd"]) for doc in docs) > sum(len(doc.ents) for doc in docs) > 0
    for doc, entities in zip(docs, tagger.tag(TEXTS), strict=True):
        assert doc.spans["inerd"].attrs["scores"] == pytest.approx([entity.score for entity in entities], abs=1e-4)
        assert list(doc.ents) == spacy.util.filter_spans(doc.spans["inerd"])
        assert doc.has_annotation("ENT_IOB", require_complete=True)
    stored = DocBin().from_bytes(DocBin(docs=docs).to_bytes()).get_docs(docs[0].vocab)
    assert list(map(exact, stored)) == expected(tagger, TEXTS)


def test_types_and_threshold(model, tagger):
    scores = sorted(entity.score for entities in tagger.tag(TEXTS) for entity in entities)
    options = {"types": ["Person", "Location"], "threshold": (scores[1] + scores[2]) / 2}
    wanted = expected(tagger, TEXTS, **options)
    assert 0 < sum(map(len, wanted)) < len(scores)
    assert list(map(exact, pipeline(model, **options).pipe(TEXTS))) == wanted


def test_a_batch_is_decoded_in_one_call(model, monkeypatch):
    sizes, tag = [], Tagger.tag
    monkeypatch.setattr(Tagger, "tag", lambda self, texts, *more: sizes.append(len(texts)) or tag(self, texts, *more))
    assert [doc.text for doc in pipeline(model).pipe(TEXTS, batch_size=3)] == TEXTS
    assert sizes == [3, 2]


def test_entities_inside_a_token_are_widened_with_a_warning(model, tagger):
    nlp = pipeline(model)
    with warnings.catch_warnings(action="error"):
        nlp(TEXTS[0])
    with pytest.warns(UserWarning, match="widened to whole tokens"):
        doc = nlp(Doc(nlp.vocab, [TEXTS[0]], [False]))
    assert exact(doc) == expected(tagger, TEXTS[:1])[0]
    assert len(doc.spans["inerd"]) > 1
    assert [span.text for span in doc.ents] == TEXTS[:1]


def test_a_rulers_entities_stay(model, tagger):
    nlp, wanted = pipeline(model), expected(tagger, TEXTS[:1])[0]
    start, end, _ = wanted[0]
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "RULE", "pattern": TEXTS[0][start:end]}])
    doc = nlp(TEXTS[0])
    assert (doc.ents[0].start_char, doc.ents[0].end_char, doc.ents[0].label_) == (start, end, "RULE")
    assert exact(doc) == wanted


def test_a_saved_pipeline_carries_its_model(model, tagger, tmp_path):
    pipeline(shutil.copytree(model, tmp_path / "model"), types=["Person", "LOC"]).to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "model")
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    spacy.load(moved).to_disk(moved)
    assert list(map(exact, spacy.load(moved).pipe(TEXTS))) == expected(tagger, TEXTS, types=["Person", "LOC"])


@pytest.mark.parametrize(
    ("config", "message"),
    [({"types": ["drug"]}, "cannot find 'drug'"), ({"threshold": 2}, "from 0 to 1"), ({"precision": "x"}, "precision")],
)
def test_wrong_settings_are_named(model, config, message):
    with pytest.raises(InerdError, match=message):
        pipeline(model, **config)("Ada left.")
