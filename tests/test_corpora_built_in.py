"""The built-in corpora give their published counts, and the embedded one is fit to learn from."""

import shutil
from collections import Counter

import pytest
from corpus_files import SENTENCES, columns, save

from inerd_train.corpora.built_in import sha256
from inerd_train.corpora.catalogue import CATALOGUE, NAMES
from inerd_train.corpora.opening import open_corpora, without_repeats
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import open_bytes

# Sentences, entities and the longest sentence of train, validation and test. The Few-NERD copy is a part.
COUNTS = {
    "conll2003": [(14041, 23499, 113), (3250, 5942, 109), (3453, 5648, 124)],
    "conllpp": [(14041, 23499, 113), (3250, 5942, 109), (3453, 5702, 124)],
    "ontonotes5": [(115812, 128738, 228), (15680, 20354, 275), (12217, 12586, 151)],
    "fewnerd": [(1001, 2555, 92), (16095, 48020, 156), (101, 248, 49)],
    "wnut17": [(3394, 1975, 41), (1009, 836, 82), (1287, 1079, 105)],
    "jnlpba": [(16807, 46750, 204), (1739, 4551, 123), (3856, 8662, 208)],
    "ncbi_disease": [(5432, 5145, 123), (923, 787, 86), (940, 960, 106)],
    "finer_ord": [(3262, 3831, 139), (402, 609, 101), (1075, 1139, 138)],
}
# Where labels are numbered or renamed, a wrong table would leave the totals right.
TEST_ENTITIES = {
    "jnlpba": {"cell_line": 500, "cell_type": 1921, "DNA": 1056, "protein": 5067, "RNA": 118},
    "finer_ord": {"LOC": 300, "ORG": 553, "PER": 286},
    "fewnerd": {"art-music": 5, "location-GPE": 56, "person-other": 20, "product-train": 1},
}


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.mark.parametrize("name", NAMES)
def test_counts_equal_the_published_ones(corpora_dir, name):
    (corpus,) = open_corpora([name], data_dir=corpora_dir)
    labels = {}
    for (split_name, split), expected in zip(corpus.splits.items(), COUNTS[name], strict=True):
        sentences = list(split.read())
        labels[split_name] = Counter(span.type for sentence in sentences for span in sentence.spans)
        assert (len(sentences), labels[split_name].total(), max(len(each.words) for each in sentences)) == expected
        assert (len(sentences) < split.published_sentences) == (name == "fewnerd")
    assert set(labels["validation"]) == set(corpus.types)
    assert TEST_ENTITIES.get(name, {}).items() <= labels["test"].items()


# Few-NERD's checksums are those of Parquet files, and its copy is text.
@pytest.mark.parametrize("name", [name for name in NAMES if CATALOGUE[name].source.sha256 and name != "fewnerd"])
def test_checksums_are_those_of_the_copies(corpora_dir, tmp_path, name):
    for split, expected in zip(("train", "validation", "test"), CATALOGUE[name].source.sha256, strict=True):
        with open_bytes(next((corpora_dir / name).glob(f"{split}.*"))) as stream:
            assert sha256(save(tmp_path / split, stream.read())) == expected


def test_the_merged_corpus_counts_conll_once(corpora_dir, tmp_path):
    corpora = open_corpora(["all", "wnut17"], data_dir=corpora_dir)
    assert tuple(corpus.name for corpus in corpora) == NAMES
    assert [corpus.name for corpus in without_repeats(corpora)] == [name for name in NAMES if name != "conllpp"]
    own = save(tmp_path / "conll2003.txt", columns(SENTENCES))
    assert len(without_repeats(open_corpora([str(own), "conllpp"], data_dir=corpora_dir))) == 2


def test_a_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    def fingerprints(folder):
        return [split.fingerprint for split in open_corpora(["conll2003"], data_dir=folder)[0].splits.values()]

    for split in ("train", "validation", "test"):
        save(tmp_path / "a" / "conll2003" / f"{split}.txt", columns(SENTENCES))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    save(tmp_path / "b" / "conll2003" / "test.txt", columns(SENTENCES[1:]))
    same = [one == other for one, other in zip(fingerprints(tmp_path / "a"), fingerprints(tmp_path / "b"), strict=True)]
    assert same == [True, True, False]


def test_a_foreign_label_under_a_built_in_name_is_refused(tmp_path):
    for split in ("train", "validation", "test"):
        save(tmp_path / "ncbi_disease" / f"{split}.txt", columns(SENTENCES))
    with pytest.raises(InerdError, match=r"train.txt, line 1: 'per' is not a label of this corpus"):
        list(open_corpora(["ncbi_disease"], data_dir=tmp_path)[0].splits["train"].read())


@pytest.mark.parametrize("name", CATALOGUE)
def test_type_names_are_distinct_and_absent_ones_come_from_other_corpora(name):
    entry = CATALOGUE[name]
    own = set(entry.types.values())
    assert len(own) == len(entry.types)
    assert set(entry.absent_types) <= {each for other in CATALOGUE.values() for each in other.types.values()} - own


def test_the_embedded_corpus_holds_out_mostly_unseen_names():
    (corpus,) = open_corpora(["sample"])
    splits = {name: list(split.read()) for name, split in corpus.splits.items()}
    assert [len(sentences) for sentences in splits.values()] == [404, 60, 100]
    assert len({tuple(words) for sentences in splits.values() for words, _ in sentences}) == 564
    names = {name: [tuple(w[s.start : s.end]) for w, spans in each for s in spans] for name, each in splits.items()}
    for name, sentences in splits.items():
        assert {span.type for _, spans in sentences for span in spans} == set(corpus.types)
        assert not any("[" in word or "]" in word for words, _ in sentences for word in words)
        assert name == "train" or sum(each in names["train"] for each in names[name]) < 0.1 * len(names[name])
