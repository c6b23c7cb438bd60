"""Progress bars, with the time left."""

import sys
from typing import Any

from tqdm import tqdm

from inerd_train import ranks

LOG_FILE_INTERVAL = 30.0


def progress_bar(description: str, total: int | None, unit: str, leave: bool = True, **options: Any) -> Any:
    """On stderr of the main rank, and seldom redrawn where that is a log file. A passing bar shows only if it lasts."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=leave,
        position=None if terminal else 0,
        delay=0 if leave else 1 if terminal else LOG_FILE_INTERVAL,
        mininterval=0.2 if terminal else LOG_FILE_INTERVAL,
        maxinterval=LOG_FILE_INTERVAL,
        smoothing=0.05,
        dynamic_ncols=True,
        disable=not ranks.is_main(),
        **options,
    )
