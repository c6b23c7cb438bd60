"""Names, folders, splits and type names of the user's own data."""

import subprocess
import sys
from collections import Counter

import pytest
from corpus_files import SENTENCES, columns, json_lines, open_one, save, token_rows

from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.folders import SPLITS
from inerd_train.corpora.opening import open_corpora
from inerd_train.runtime.errors import InerdError


def numbered(count, *first_words):
    return [Sentence([*first_words, f"n{number}"], [Span(0, 1, "PER")]) for number in range(count)]


def read_all(corpus):
    return {name: list(split.read()) for name, split in corpus.splits.items()}


def sizes(corpus):
    return {name: len(sentences) for name, sentences in read_all(corpus).items()}


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "validation.txt", "test.txt"),
        ("Train.conll", "VALID.conll", "Test.conll"),
        ("en_train.bio", "en_dev.bio", "en_test.bio"),
        ("eng.train", "eng.testa", "eng.testb"),
        ("train/a.txt", "val/a.txt", "test/a.txt"),
    ],
)
def test_a_folder_of_splits(tmp_path, names):
    for count, name in enumerate(names, 1):
        save(tmp_path / name, columns(numbered(count)))
    for clutter in ("README.md", "train.py", "._train.txt", "train.txt~"):
        save(tmp_path / clutter, b"\xff")
    assert sizes(open_one(tmp_path)) == {"train": 1, "validation": 2, "test": 3}


def test_a_folder_reports_shards_unread_files_and_a_carved_validation(tmp_path, capsys):
    for name in ("train-0.txt", "train-1.txt", "holdout.txt"):
        save(tmp_path / name, columns(numbered(10, name)))
    found = sizes(open_one(tmp_path))
    assert found.keys() == {"train", "validation"} and sum(found.values()) == 20
    report = capsys.readouterr().err
    assert all(part in report for part in ("no validation file", "2 files", "holdout.txt"))


@pytest.mark.parametrize(
    ("names", "message"), [(["train.txt", "train.tsv"], "could each be the train split"), (["a.txt"], "no file with")]
)
def test_an_unclear_folder_is_refused(tmp_path, names, message):
    for name in names:
        save(tmp_path / name, columns(SENTENCES))
    with pytest.raises(InerdError, match=message):
        open_one(tmp_path)


def test_a_single_file_is_split_the_same_wherever_it_is_and_however_it_is_ordered(tmp_path, capsys):
    here = read_all(open_one(save(tmp_path / "a.txt", columns(numbered(100)))))
    assert f"{len(here['train'])} train, {len(here['validation'])} validation" in capsys.readouterr().err
    assert sorted(each for split in here.values() for each in split) == sorted(numbered(100))
    there = read_all(open_one(save(tmp_path / "b" / "c.txt", columns(numbered(100)[::-1]))))
    assert here == {name: sentences[::-1] for name, sentences in there.items()}


def test_repeated_sentences_never_cross_splits(tmp_path):
    splits = read_all(open_one(save(tmp_path / "a.txt", columns(numbered(30) * 3))))
    assert sum(len({each.words[0] for each in split}) for split in splits.values()) == 30


DOCUMENTS = [numbered(4, f"Doc{number}") for number in range(20)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "".join("-DOCSTART- O\n\n" + columns(document) for document in DOCUMENTS)),
        ("a.jsonl", json_lines(token_rows([d[n]])[0] | {"doc_id": d[n].words[0]} for n in range(4) for d in DOCUMENTS)),
        (
            "a.csv",
            "doc_id,sent_id,token,tag\n" + "".join(f"{d},{n},Doc{d},B-PER\n" for d in range(20) for n in range(4)),
        ),
        (
            "a.jsonl",
            json_lines({"text": f"Doc{d} left.\n\n" * 4, "label": [[0, 3 + len(str(d)), "X"]]} for d in range(20)),
        ),
    ],
    ids=["marks", "ids out of order", "column", "texts"],
)
def test_documents_stay_whole(tmp_path, name, content):
    splits = read_all(open_one(save(tmp_path / name, content)))
    documents = [len({each.words[0] for each in split}) for split in splits.values()]
    assert sum(documents) == 20 and [len(split) for split in splits.values()] == [4 * count for count in documents]


def test_a_document_keeps_its_split_as_the_file_grows_and_shares_are_by_sentences(tmp_path):
    def splits_of(documents):
        content = "".join("-DOCSTART- O\n\n" + columns(document) for document in documents)
        splits = read_all(open_one(save(tmp_path / "a.txt", content)))
        return {tuple(each.words): name for name, sentences in splits.items() for each in sentences}

    documents = [numbered(1 + number % 5, f"Doc{number}") for number in range(600)]
    before, after = splits_of(documents[100:300]), splits_of(documents[::-1])
    assert before.items() <= after.items()
    uneven = splits_of([numbered(400, "Long"), numbered(1, "Short"), numbered(1, "Brief")])
    for shares in (Counter(each.values()) for each in (after, uneven)):
        assert [shares[name] / shares.total() for name in SPLITS] == pytest.approx([0.8, 0.1, 0.1], abs=0.04)


def test_folds_are_refused_by_name(tmp_path):
    for fold in range(3):
        save(tmp_path / f"fold{fold}_test.conll", columns(numbered(12)[fold::3]))
        save(tmp_path / f"fold{fold}_train.conll", columns([s for n, s in enumerate(numbered(12)) if n % 3 != fold]))
    with pytest.raises(InerdError, match=r"fold0_train.conll, fold1_train.conll, fold2_train.conll are folds"):
        open_one(tmp_path)


def test_a_folder_with_a_built_in_name_is_the_users_own(tmp_path):
    (corpus,) = open_corpora([str(labelled(tmp_path / "wnut17", "PER"))])
    assert (corpus.name, corpus.built_in) == ("wnut17-2", False)


def test_labels_that_are_given_one_name_become_one_type(tmp_path):
    names = save(tmp_path / "names.yaml", "GPE: place\nLOC: place\n")
    corpus = open_one(labelled(tmp_path, "GPE", "LOC", "LOC", "PER"), type_names=names)
    assert corpus.types == {"PER": "person", "LOC": "place"}
    assert [span.type for span in read_all(corpus)["test"][0].spans] == ["LOC", "LOC", "LOC", "PER"]


def test_the_smallest_files(tmp_path):
    assert sizes(open_one(save(tmp_path / "a.txt", columns(SENTENCES)))) == {"train": 1, "validation": 1, "test": 1}
    with pytest.raises(InerdError, match="too few different sentences"):
        open_one(save(tmp_path / "a.txt", columns(SENTENCES[:2])))


def test_an_edit_changes_the_fingerprint_and_stops_a_reader_opened_before(tmp_path):
    path = save(tmp_path / "test.txt", columns(SENTENCES))
    before = open_one(tmp_path).splits["test"]
    for edit in (("Paris B-LOC", "Paris B-PER"), ("Paris", "Rome"), ("Tom B-PER", "Tom O"), ("met O\n", "met O\n\n")):
        save(path, columns(SENTENCES).replace(*edit))
        assert open_one(tmp_path).splits["test"].fingerprint != before.fingerprint
        with pytest.raises(InerdError, match="changed while it was in use"):
            list(before.read())


def labelled(folder, *labels):
    save(folder / "test.txt", "".join(f"word B-{label}\n" for label in labels))
    return folder


def test_labels_get_readable_names(tmp_path):
    expected = {
        "AGE": "age",
        "cell_line": "cell line",
        "WORK_OF_ART": "creative work",
        "DNA": "DNA",
        "ORGANIZATION": "organisation",
        "PER": "person",
        "SideEffect": "side effect",
    }
    assert open_one(labelled(tmp_path, *expected)).types == expected
    assert open_one(labelled(tmp_path, "PER", "person")).types == {"PER": "per", "person": "person"}


def test_type_names_rename_own_labels_only(tmp_path, capsys):
    names = save(tmp_path / "names.yaml", "\ufeffper: patient\r\nNO: nitric  oxide\r\nDURG: drug\r\n")
    own, sample = open_corpora([str(labelled(tmp_path, "PER", "NO", "LOC")), "sample"], type_names=names)
    assert own.types == {"LOC": "location", "NO": "nitric oxide", "PER": "patient"}
    assert sample.types["PER"] == "person"
    assert "does not have: durg" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("PER: location", "would both be named 'location'"),
        ("PER: a\nLOC:\n", "line 2: expected a label and its name"),
        ("PER: a\nper: b\n", "line 2: 'per' is named twice"),
        ("PER: a\nLOC: b: c\n", "line 2: this is not valid YAML"),
        ("- PER", "line 1: found no labels"),
    ],
)
def test_faulty_type_names(tmp_path, content, message):
    with pytest.raises(InerdError, match=message):
        open_one(labelled(tmp_path, "PER", "LOC"), type_names=save(tmp_path / "names.yaml", content))


def test_names_are_unique_and_safe(tmp_path):
    paths = [
        str(save(tmp_path / name, columns(SENTENCES))) for name in ("a/my data.txt", "b/my data.txt", "sample.txt")
    ]
    corpora = open_corpora([*paths, "sample", paths[0], "sample"])
    assert [corpus.name for corpus in corpora] == ["my_data", "my_data-2", "sample-2", "sample"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("CoNLL-2003", "Did you mean conll2003?"),
        ("wnut_17", "Did you mean wnut17?"),
        ("wnut17,jnlpba", "with spaces"),
        ("data/notes.txt", "Did you mean data/note.txt?"),
        ("owner/name", "hf:owner/name"),
        ("hf:name", "Write hf:owner/name"),
        ("", "Choose from"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(tmp_path, monkeypatch, name, advice):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "data" / "note.txt", "")
    with pytest.raises(InerdError) as caught:
        open_corpora([name])
    assert advice in str(caught.value)


def test_opening_imports_no_heavy_library(tmp_path):
    path = save(tmp_path / "a.txt", columns(SENTENCES))
    program = (
        "import sys; from inerd_train.corpora.opening import open_corpora; open_corpora(['sample', sys.argv[1]]); "
        "print(*{'torch', 'numpy', 'pandas', 'pyarrow', 'datasets', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True).strip() == ""
