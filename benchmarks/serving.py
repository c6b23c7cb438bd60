"""`inerd serve`: a small request's latency, alone and beside a huge one, and many clients against `inerd predict`."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Annotated

import cyclopts
import psutil
from measuring import seconds, table_head, table_row

from inerd_train.cli import main as inerd
from inerd_train.corpora.opening import open_corpora
from inerd_train.serving.serve_settings import TOKEN_VARIABLE

CLIENTS, SMALL_REQUESTS, HUGE_CHARACTERS = 32, 12, 1_000_000


class Client(threading.local):
    """Each thread keeps its own connection."""

    def __init__(self, address: str, token: str) -> None:
        self.connection = HTTPConnection(address)
        self.headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}

    def send(self, text: str) -> None:
        self.connection.request("POST", "/tag", json.dumps({"texts": [text]}).encode(), self.headers)

    def tag(self, text: str) -> None:
        self.send(text)
        answer = self.connection.getresponse()
        if b'"entities"' not in (body := answer.read()):
            raise RuntimeError(f"status {answer.status}: {body!r}")


def cost(process: psutil.Process, work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and the process's CPU seconds."""
    before = sum(process.cpu_times()[:2])
    return seconds(work), sum(process.cpu_times()[:2]) - before


def predict_cost(model: str, texts: list[str]) -> tuple[float, float]:
    """Without imports and loading, which a server pays once."""
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for run, part in enumerate([texts[:1], texts[:1], texts]):
            (file := Path(folder, f"{run}.jsonl")).write_text("".join(json.dumps({"text": t}) + "\n" for t in part))
            command = ["predict", str(file), f"--model={model}", f"--output={folder}/out-{run}.jsonl"]
            costs.append(cost(psutil.Process(), lambda command=command: inerd(command)))
    return costs[2][0] - costs[1][0], costs[2][1] - costs[1][1]


def report_latency(address: str, token: str, texts: list[str]) -> None:
    def row(name: str) -> None:
        times = [1000 * seconds(lambda text=text: client.tag(text)) for text in texts[:SMALL_REQUESTS]]
        table_row(name, round(median(times)), round(max(times)))

    client, other = Client(address, token), Client(address, token)
    table_head("a request of one sentence", "median ms", "most ms")
    client.tag(texts[-1])
    row("alone")
    prose = "\n\n".join(texts)
    other.send((prose * (HUGE_CHARACTERS // len(prose) + 1))[:HUGE_CHARACTERS])
    row(f"beside one of {HUGE_CHARACTERS:,} characters")
    other.connection.close()
    row("after that one has hung up")


def main(
    model: str,
    *,
    dataset: str = "conll2003",
    data_dir: Annotated[Path | None, cyclopts.Parameter(env_var="INERD_DATA_DIR")] = None,
    sentences: int = 500,
) -> None:
    """Tag sentences from all over the validation split."""
    split = list(open_corpora([dataset], data_dir=data_dir)[0].splits["validation"].read())
    texts = [" ".join(sentence.words) for sentence in split[:: max(len(split) // sentences, 1)]][:sentences]
    costs = {"`inerd predict`": predict_cost(model, texts)}
    command, token = [sys.executable, "-m", "inerd_train", "serve", f"--model={model}", "--port=0"], secrets.token_hex()
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {TOKEN_VARIABLE: token}) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving on")).split("//")[1].strip()
            report_latency(address, token, texts)
            client = Client(address, token)
            with ThreadPoolExecutor(CLIENTS) as pool:
                costs[f"{CLIENTS} clients, a sentence a request"] = cost(
                    server, lambda: list(pool.map(client.tag, texts))
                )
            costs["one request"] = cost(server, lambda: client.tag("\n\n".join(texts)))
        finally:
            server.terminate()
    table_head(f"{len(texts):,} sentences", "sentences a second", "share of predict's speed", "the same by CPU time")
    base_wall, base_cpu = costs["`inerd predict`"]
    for name, (wall, cpu) in costs.items():
        table_row(name, round(len(texts) / wall), f"{base_wall / wall:.0%}", f"{base_cpu / cpu:.0%}")


if __name__ == "__main__":
    cyclopts.run(main)
