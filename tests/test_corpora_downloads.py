"""The real download code, against a server on the loopback interface."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from corpus_files import SENTENCES, columns, json_lines, numbered_parquet, parquet, save

from inerd_train.corpora import downloads
from inerd_train.corpora.catalogue import CATALOGUE
from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.opening import open_corpora, without_repeats
from inerd_train.runtime.errors import InerdError

SPLITS = ("train", "validation", "test")
COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if path == "/":
            return self.send_error(404)
        self.server.requests += [path] * (self.command == "GET")
        self.server.tokens.add(self.headers["Authorization"])
        body = self.server.files.get(path)
        if self.server.busy:
            self.server.busy -= 1
            return self.send_error(503)
        self.send_response(404 if body is None else 200)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        body = body or b""
        self.send_header("Content-Length", str(len(body) + self.server.withheld))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


def point_at(monkeypatch, port):
    for variable in ("HF_ENDPOINT", "INERD_GITHUB_ENDPOINT"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{port}")


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.withheld, server.busy = {}, [], 0, 0
        server.tokens = set()
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(monkeypatch, server.server_port)
        monkeypatch.setenv("INERD_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        yield server
        server.shutdown()


def publish(server, monkeypatch, name, content, sentences):
    """Serve `content` as every file of a corpus, and make the catalogue expect it."""
    entry = CATALOGUE[name]
    checksums = (hashlib.sha256(content).hexdigest(),) * len(entry.source.sha256)
    source = entry.source._replace(sha256=checksums)
    monkeypatch.setitem(CATALOGUE, name, entry._replace(source=source, sentences=sentences))
    server.files |= {urlsplit(each).path: content for split in SPLITS for each in downloads.addresses(source, split)}


@pytest.fixture
def conll(server, monkeypatch):
    publish(server, monkeypatch, "conll2003", columns(SENTENCES).encode(), (3, 3, 3))


def test_jobs_that_start_together_download_once(server, conll, capsys):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(lambda _: open_corpora(["conll2003"])[0], range(4)))
    opened += open_corpora(["conll2003"])
    assert all(list(split.read()) == SENTENCES for corpus in opened for split in corpus.splits.values())
    assert len(server.requests) == 3
    assert all("/f0390ec3936f6ab2eb2bf3dec0420f3b0a6d0246/" in path for path in server.requests)
    assert "Licence: Reuters copyright" in capsys.readouterr().err


def test_a_busy_server_is_asked_again(server, conll):
    server.busy = 2
    assert list(open_corpora(["conll2003"])[0].splits["train"].read()) == SENTENCES
    assert len(server.requests) == 5


def test_the_hub_gets_the_users_token_and_github_does_not(server, conll, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    open_corpora(["conll2003"])
    assert server.tokens == {None}
    publish(server, monkeypatch, "fewnerd", parquet([{"tokens": ["Paris"], "fine_ner_tags": [21]}]), (1, 1, 1))
    server.busy = 1
    open_corpora(["fewnerd"])
    assert "Bearer hf_made_up" in server.tokens


def test_only_one_config_of_a_converted_data_set_is_loaded(monkeypatch):
    files = ["README.md", "de/train/0000.parquet", "en/train/0000.parquet"]
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: files)
    assert downloads.converted_config("lab/notes", "en") == "en"
    with pytest.raises(ValueError, match="the configs de, en"):
        downloads.converted_config("lab/notes", None)
    files.pop()
    assert downloads.converted_config("lab/notes", None) == "de"


def test_only_what_the_data_folder_lacks_is_downloaded(server, conll, tmp_path):
    local = [save(tmp_path / "data" / "conll2003" / name, columns(SENTENCES[:1])) for name in ("dev.txt", "train.txt")]
    (corpus,) = open_corpora(["conll2003"], data_dir=tmp_path / "data")
    assert [len(list(split.read())) for split in corpus.splits.values()] == [1, 1, 3]
    assert len(server.requests) == 1
    assert sorted(local[0].parent.iterdir()) == local


def test_parquet_and_sharded_sources(server, monkeypatch):
    rows = [{"tokens": ["In", "Paris"], "ner_tags": [0, 4], "fine_ner_tags": [0, 21]}]
    publish(server, monkeypatch, "fewnerd", parquet(rows), (1, 1, 1))
    rows = [{"tokens": ["Ada", "Byron"], "tags": [4, 5]}]
    publish(server, monkeypatch, "ontonotes5_small", json_lines(rows).encode(), (4, 1, 1))
    publish(server, monkeypatch, "ontonotes5", b"Ada B-PERSON\n", (1, 1, 1))
    fewnerd, small, large = open_corpora(["fewnerd", "ontonotes5_small", "ontonotes5"])
    assert list(fewnerd.splits["test"].read()) == [Sentence(["In", "Paris"], [Span(1, 2, "location-GPE")])]
    assert list(small.splits["train"].read()) == [Sentence(["Ada", "Byron"], [Span(0, 2, "PERSON")])] * 4
    assert without_repeats([small, large]) == [large]


@pytest.mark.parametrize(
    ("name", "content", "withheld", "cause"),
    [
        ("conll2003", b"<html>Sign in</html>", 0, "has SHA-256"),
        ("conll2003", b"Ada", 100, "broke off"),
        ("conll2003", None, 0, "404"),
        ("ontonotes5_small", b'{"tokens": ["a"], "tags": [0]}', 0, "has 4 sentences, not 59,924"),
        ("ontonotes5_small", b"<html>Sign in</html>", 0, "not the corpus"),
        ("fewnerd", b"<html>Sign in</html>", 0, "has SHA-256"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(server, tmp_path, name, content, withheld, cause):
    server.files = {urlsplit(each).path: content for each in downloads.addresses(CATALOGUE[name].source, "train")}
    server.withheld = withheld
    with pytest.raises(InerdError, match=cause):
        open_corpora([name])
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.suffix != ".lock"] == []


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "no answer in time")])
def test_without_a_network_the_error_says_which_files_go_where(monkeypatch, tmp_path, listens, cause):
    monkeypatch.setattr(downloads, "STALL_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as dead:
        point_at(monkeypatch, dead.getsockname()[1])
        if not listens:
            dead.close()
        with pytest.raises(InerdError, match=cause) as caught:
            open_corpora(["wnut17", "finer_ord"], data_dir=tmp_path)
        with pytest.raises(InerdError, match=f"hf:lab/notes: cannot reach .*{cause}"):
            open_corpora(["hf:lab/notes"])
    advice = [line.split() for line in str(caught.value).splitlines()[2:]]
    assert len(advice) == 6
    assert advice[4][0] == str(tmp_path / "finer_ord" / "validation.csv")
    assert advice[4][2].endswith("/data/train/val.csv")


def test_offline_mode_asks_no_server(server, conll, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(InerdError, match="pass --data-dir"):
        open_corpora(["conll2003"])
    assert server.requests == []


def publish_on_hub(server, tmp_path, name, files):
    """Return the environment for a process that is to download these files."""
    about = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": file} for file in files]}
    tree = [{"type": "file", "path": file, "size": len(body), "oid": file} for file, body in files.items()]
    api = f"/api/datasets/{name}"
    answers = {api: about, f"{api}/revision/{COMMIT}": about, f"{api}/tree/{COMMIT}": tree}
    answers[f"{api}/paths-info/{COMMIT}"] = []
    server.files = {path: json.dumps(answer).encode() for path, answer in answers.items()}
    server.files |= {f"/datasets/{name}/resolve/{COMMIT}/{file}": body for file, body in files.items()}

    # The Hub's libraries read their settings on import, so they get a process of their own. Their side requests
    # (download counts, dataset previews) are switched off, and the proxy keeps any other on the loopback interface.
    quiet = {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tmp_path / "hf")}
    quiet |= dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), os.environ["HF_ENDPOINT"])
    return os.environ | quiet


def test_nuner_is_the_entity_split_of_its_hub_dataset(server, tmp_path):
    def rows(kind):
        return ("input,output\n" + "".join(f"Ada{n} left,['Ada{n} <> {kind}']\n" for n in range(30))).encode()

    files = {"entity.csv": rows("Person"), "full.csv": rows("x")}
    splits = [{"split": split, "path": f"{split}.csv"} for split in ("entity", "full")]
    files["README.md"] = (
        f"---\nconfigs: {json.dumps([{'config_name': 'default', 'data_files': splits}])}\n---\n".encode()
    )
    program = """
import datasets
datasets.config.USE_PARQUET_EXPORT = False
from inerd_train.corpora.opening import open_corpora
(corpus,) = open_corpora(["nuner"])
print(corpus.types, sum(1 for split in corpus.splits.values() for _ in split.read()))
"""
    environment = publish_on_hub(server, tmp_path, "numind/NuNER", files)
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout == "{'person': 'person'} 30\n", done.stderr


def test_a_hub_dataset_with_class_labels(server, tmp_path):
    files = {"train.parquet": SENTENCES, "dev.parquet": SENTENCES[:1], "test.parquet": SENTENCES[1:]}
    files = {name: numbered_parquet(sentences, SENTENCES) for name, sentences in files.items()}
    environment = publish_on_hub(server, tmp_path, "lab/notes", files)
    program = """
import datasets
datasets.config.USE_PARQUET_EXPORT = False
from inerd_train.corpora.opening import InerdError, open_corpora
open_corpora(["hf:lab/notes"])
try:
    open_corpora(["hf:lab/missing"])
except InerdError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "could not load hf:lab/missing" in done.stdout

    server.requests.clear()
    assert (tmp_path / "cache" / "corpora" / "hub" / "lab%2Fnotes").is_dir()
    (corpus,) = open_corpora(["hf:lab/notes"])
    assert corpus.name == "lab_notes"
    assert [list(split.read()) for split in corpus.splits.values()] == [SENTENCES, SENTENCES[:1], SENTENCES[1:]]
    assert server.requests == []
