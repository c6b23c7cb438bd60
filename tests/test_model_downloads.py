"""The Hub's real client, against a server of our own on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import huggingface_hub
import pytest
import sentencepiece
from commands import predicted, run
from safetensors.torch import load_file, save_file
from tagging import save_tagging_model
from tiny import sample_sentences, save_tiny_model

from inerd_train.models.source import fetch_model

COMMIT, TAGGED = "a" * 40, "b" * 40
FETCH = """import sys
from inerd_train.runtime.errors import InerdError
from inerd_train.models.source import fetch_model
try:
    source = fetch_model(sys.argv[1])
    print(source.revision, *sorted(path.name for path in source.folder.iterdir()), "torch" in sys.modules)
except InerdError as error:
    print(error)"""


@pytest.fixture
def files(tiny_model):
    return {path.name: path.read_bytes() for path in tiny_model.iterdir()} | {"pytorch_model.bin": b"the same again"}


@pytest.fixture
def hub(files):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            commit = TAGGED if "/v1" in path or TAGGED in path else COMMIT
            if "missing" in path:
                return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
            if "/tree/" in path:
                tree = [
                    {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
                    for name, body in files.items()
                ]
                return self.answer(200, json.dumps(tree).encode())
            if path.startswith("/api/"):
                listing = {"id": "owner/model", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
                return self.answer(200, json.dumps(listing).encode())
            if "locked" in path:
                return self.answer(401, b"", {"X-Error-Code": "GatedRepo"})
            body = files[path.rpartition("/")[2]]
            self.answer(200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()})

        do_HEAD = do_GET

        def answer(self, status, body, headers=None):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def fetch(name, port, home, program=FETCH):
    environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}
    return subprocess.check_output([sys.executable, "-c", program, name], env=environment, text=True)


def test_a_model_downloads_once_without_torch_and_then_needs_no_network(hub, free_port, tmp_path):
    first = fetch("owner/model", hub, tmp_path)
    assert first.startswith(COMMIT)
    assert first.endswith("model.safetensors tokenizer.json tokenizer_config.json False\n")
    assert fetch("owner/model", free_port, tmp_path) == first


def test_a_tagger_and_its_pickle_keep_to_a_revision(hub, files, tmp_path):
    files |= {path.name: path.read_bytes() for path in save_tagging_model(tmp_path / "model").iterdir()}
    program = """import pickle, sys
from inerd_train import Tagger
print(pickle.loads(pickle.dumps(Tagger.from_pretrained(sys.argv[1], revision="v1"))).types)"""
    assert "PER" in fetch("owner/model", hub, tmp_path, program)
    assert [path.name for path in tmp_path.glob("hub/*/snapshots/*")] == [TAGGED]


@pytest.mark.parametrize("main_has_moved", [False, True], ids=["only-that-revision", "newer-weights-too"])
def test_an_adapter_is_trained_and_scored_on_its_own_revision_of_the_base(
    main_has_moved, trained_run, tmp_path, monkeypatch, no_wandb
):
    repository = tmp_path / "hub" / "models--owner--model"
    main = repository / "refs" / "main"
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    shutil.copytree(trained_run / "model", repository / "snapshots" / TAGGED)
    main.parent.mkdir()
    main.write_text(TAGGED)
    scoring = {"dataset": "sample", "max_eval_sentences": 20, "precision": "float32"}
    flags = scoring | {"max_train_sentences": 4, "epochs": 1}
    run("finetune", model="owner/model", lora=True, output_dir=tmp_path / "first", **flags)

    main.unlink()
    if main_has_moved:
        newer = shutil.copytree(trained_run / "model", repository / "snapshots" / COMMIT) / "model.safetensors"
        save_file({name: -weight for name, weight in load_file(newer).items()}, newer, {"format": "pt"})
        main.write_text(COMMIT)
    run("finetune", model=tmp_path / "first", output_dir=tmp_path / "second", **flags)
    run("evaluate", model=tmp_path / "second", output_dir=tmp_path / "again", **scoring)
    assert any(predicted(tmp_path / "again"))
    assert predicted(tmp_path / "second") == predicted(tmp_path / "again")


def test_weights_in_a_subfolder_do_not_stand_in_for_those_at_the_top(hub, files, tmp_path):
    files["onnx/model.safetensors"] = files.pop("model.safetensors")
    assert "pytorch_model.bin" in fetch("owner/model", hub, tmp_path)


def test_a_model_with_only_a_sentencepiece_file_loads(tmp_path):
    folder = save_tiny_model(tmp_path)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    text = (" ".join(sentence.words) for sentence in sample_sentences())
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=text,
            model_writer=file,
            model_type="bpe",
            vocab_size=600,
            byte_fallback=True,
            minloglevel=2,
        )
    vocabulary = fetch_model(folder).vocabulary
    assert vocabulary.text(vocabulary.sentence(["Ada", "left"]).ids) == "Ada left"


def test_each_failure_says_what_to_do(hub, free_port, tmp_path):
    assert "Ask for access at https://huggingface.co/owner/locked" in fetch("owner/locked", hub, tmp_path)
    assert "neither a folder nor a model" in fetch("owner/missing", hub, tmp_path)
    assert "inerd prepare --model owner/model" in fetch("owner/model", free_port, tmp_path)
    assert "inerd prepare --model ready" in fetch("ready", free_port, tmp_path)
