"""Running the product's commands in the test's own process, which saves seconds of imports each time."""

import json
import socket

from inerd_train.cli import app


def arguments(command, *extra, **flags):
    words = [command, *map(str, extra)]
    for name, value in flags.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", *map(str, value if isinstance(value, list) else [value])]
    return words


def run(command, *extra, **flags):
    app(arguments(command, *extra, **flags), exit_on_error=False)


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def losses(folder):
    return [entry["loss"] for entry in json_lines(folder / "history.jsonl") if "loss" in entry]


def predicted(folder, corpus="sample"):
    lines = json_lines(folder / "predictions" / f"{corpus}.jsonl")
    return [[(span["start"], span["end"], span["type"]) for span in line["predicted"]] for line in lines]
