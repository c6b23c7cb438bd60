"""study.json, which lists a study's runs for the report and keeps two studies from sharing a folder."""

import json
from collections.abc import Collection
from typing import Any

from inerd_train.errors import InerdError
from inerd_train.files import write_text
from inerd_train.results.run_folder import RunFolder
from inerd_train.study.plan import Run, Study

FORMAT_VERSION = 1


def is_finished(study: Study, run: Run) -> bool:
    return RunFolder(study.folder / run.name).read_status()["state"] == "finished"


def refuse_changes(study: Study, kept: Collection[str]) -> None:
    """Runs that are not submitted again must be what the plan asks for. The others check that when they start."""
    recorded = _read(study)
    for run in study.runs:
        before, now = recorded.get(run.name), run.identity()
        if run.name in kept and before and before != now:
            old, new = (
                ", ".join(f for f in a if f not in b) or "the default" for a, b in ((before, now), (now, before))
            )
            raise InerdError(
                f"{study.folder / run.name} was submitted with other settings: {old} where this study has {new}. "
                "Give this study another --output-dir."
            )


def write_record(study: Study) -> None:
    """Runs of earlier submissions, such as other seeds, stay part of the study."""
    runs = _read(study) | {run.name: run.identity() for run in study.runs}
    record = {"format_version": FORMAT_VERSION, "runs": list(runs), "settings": runs}
    write_text(study.folder / "study.json", json.dumps(record, indent=1) + "\n")


def _read(study: Study) -> dict[str, Any]:
    path = study.folder / "study.json"
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] == FORMAT_VERSION:
            return dict(record["settings"])
    except (ValueError, KeyError, TypeError):
        raise InerdError(f"{path} is damaged. Delete it and submit again; finished runs stay.") from None
    raise InerdError(f"{path} has format {record['format_version']}, not {FORMAT_VERSION}. Update inerd-train.")
