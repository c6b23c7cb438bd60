"""`inerd predict`, which also runs as a script under python, torchrun or srun."""

import sys
from pathlib import Path

if not __package__:  # Run as a script: import from the checkout, and let no file here shadow a library.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from typing import Annotated

from cyclopts import Parameter

from inerd_train.cli import main
from inerd_train.documents.options import PredictSettings


def predict(*files: Annotated[Path, Parameter(name="FILE")], settings: PredictSettings) -> None:
    """Find the entities in documents, and print a JSON line for each.

    Parameters
    ----------
    files
        Text, JSON Lines, CSV or Parquet files. Default, or -: standard input.
    """
    from inerd_train.documents.job import tag_documents

    tag_documents(list(files), settings)


if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
