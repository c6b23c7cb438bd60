"""Named entity recognition with decoder-only language models, decoded under a grammar."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inerd_train.decoding.logits_processor import GrammarLogitsProcessor
    from inerd_train.decoding.tagger import Entity, Tagger
    from inerd_train.runtime.errors import InerdError

__all__ = ["Entity", "GrammarLogitsProcessor", "InerdError", "Tagger"]

_HOMES = {
    "Entity": "decoding.search",
    "GrammarLogitsProcessor": "decoding.logits_processor",
    "InerdError": "runtime.errors",
    "Tagger": "decoding.tagger",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `inerd --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
