"""The sentences that a model has met, as 8-byte hashes, so that a score can leave them out or count them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import share_like_folder

SEEN_FILE = "seen.safetensors"

Keys = NDArray[np.uint64]


class SeenText(NamedTuple):
    """Sorted values of `text_key`."""

    trained: Keys = np.zeros(0, np.uint64)
    validated: Keys = np.zeros(0, np.uint64)

    @classmethod
    def read(cls, folder: Path) -> "SeenText | None":
        """None if the model does not say, as those of version 0.1.0 do not."""
        try:
            return cls(**load_file(folder / SEEN_FILE)) if (folder / SEEN_FILE).exists() else None
        except (SafetensorError, TypeError) as error:
            raise InerdError(f"{folder / SEEN_FILE} is damaged. Copy the model again, or delete that file.") from error

    def write(self, folder: Path) -> None:
        save_file(self._asdict(), folder / SEEN_FILE)
        share_like_folder(folder / SEEN_FILE)

    def with_more(self, trained: Iterable[Keys], validated: Iterable[Keys]) -> "SeenText":
        both = zip(self, (trained, validated), strict=True)
        return SeenText(*(np.unique(np.concatenate([own, *more])) for own, more in both))
