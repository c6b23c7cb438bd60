"""What the decoder is asked."""

from dataclasses import dataclass, field

from inerd_train.sequences.format import Mention, Tokens
from inerd_train.sequences.grammar import Grammar


@dataclass(eq=False)
class Request:
    """A sentence to decode under a grammar. The decoder fills in `mentions` and `inventions`."""

    sentence: Tokens
    grammar: Grammar
    gold: list[Mention] | None = None
    """If set, the decoder does all its work and then answers with these. That times a model before it is trained."""
    mentions: list[Mention] = field(default_factory=list)
    inventions: list[tuple[str, int | None]] = field(default_factory=list)
    windows_left: int = 0
