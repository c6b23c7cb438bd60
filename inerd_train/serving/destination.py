"""Where the results of `inerd predict` go, and in which format."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import OutputFormat, PredictSettings
from inerd_train.serving.annotations import write_conll, write_doccano, write_label_studio
from inerd_train.serving.conversion import ConvertedFile, Converter, TaggedDocuments
from inerd_train.serving.documents import Document, input_format
from inerd_train.serving.output import FORMATS, Output, OutputFile
from inerd_train.serving.tables import write_csv, write_parquet
from inerd_train.text.words import Cuts

_ENDINGS: dict[OutputFormat, tuple[str, ...]] = {
    "html": (".html", ".htm"),
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "conll": (".conll", ".iob", ".bio"),
    "label-studio": (".label-studio.json",),
    "doccano": (".doccano.jsonl",),
}


def output_format(settings: PredictSettings) -> OutputFormat:
    name = settings.output.name.lower() if settings.output else ""
    named = next((format for format, endings in _ENDINGS.items() if name.endswith(endings)), None)
    if name.endswith(".gz"):
        raise InerdError(f"the output is not packed, so {settings.output} would be misnamed. Leave out .gz.")
    if named in ("csv", "parquet") and settings.format not in (None, named):
        raise InerdError(f"with --format {settings.format}, {settings.output} would be misnamed. Change one of them.")
    return settings.format or named or "jsonl"


def is_standard_output(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def converter(settings: PredictSettings, files: list[Path], cuts: Cuts) -> Converter | None:
    """None for a format that is written as the job goes."""
    match output_format(settings):
        case "csv":
            is_tsv = settings.output and settings.output.suffix.lower() == ".tsv"
            # Without a BOM, Excel takes a file for another encoding.
            encoding = "utf-8" if is_standard_output(settings.output) else "utf-8-sig"
            return partial(write_csv, delimiter="\t" if is_tsv else ",", encoding=encoding)
        case "parquet":
            are_parquet = all(input_format(file, settings.input_format) == "parquet" for file in files)
            return partial(write_parquet, inputs=files * are_parquet, text_column=settings.text_column or "text")
        case "conll":
            return partial(write_conll, cuts=cuts)
        case "label-studio":
            return write_label_studio
        case "doccano":
            return write_doccano
        case _:
            return None


class Destination(NamedTuple):
    output: Output
    left: Iterator[Document]
    """The documents that are not there yet."""
    finish: Callable[[], None]
    holder: Path | None = None
    """The file that holds the others."""


def open_destination(
    settings: PredictSettings,
    convert: Converter | None,
    job: Callable[[], dict[str, Any]],
    documents: Iterator[Document],
    stdout: BinaryIO,
    open_files: ExitStack,
) -> Destination:
    """`job` gives what a file must have been written with, for this job to go on in it."""
    path, format = settings.output, output_format(settings)
    style = FORMATS["jsonl" if convert else format]
    if path is None or is_standard_output(path) or (path.exists() and not path.is_file()):
        stream = stdout if path is None or is_standard_output(path) else open_files.enter_context(path.open("wb"))
        if format == "parquet" and stream.isatty():
            raise InerdError("Parquet is not text. Name a file with --output.")
        if not convert:
            output = Output(stream, style)
            return Destination(output, documents, output.finish)
        lines = open_files.enter_context(TemporaryFile())  # noqa: SIM115
        return Destination(Output(lines, style), documents, lambda: convert(TaggedDocuments(lines), stream))

    path.parent.mkdir(parents=True, exist_ok=True)
    record = job() | {"--format": format}
    if not convert:
        file = OutputFile(open_files.enter_context(path.open("a+b")), style, path, record)
        return Destination(file, file.skip_done(documents), file.finish, path)
    whole = ConvertedFile(path, record)
    if whole.exists():
        done = Output(stdout, style)
        done.documents = whole.check(documents)
        return Destination(done, iter(()), lambda: None, path)
    lines = open_files.enter_context(whole.partial.open("a+b"))
    file = OutputFile(lines, style, whole.partial, record)
    left = file.skip_done(whole.hashing(documents))
    return Destination(file, left, lambda: whole.write(convert, TaggedDocuments(lines)), whole.partial)
