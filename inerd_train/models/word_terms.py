"""A small head that scores each word of a sentence from its neighbours: does an entity start or go on there?

A token's logit cannot tell two places of one word apart, and these terms can.
"""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, logsigmoid, pad

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Term

WORD_TERMS_FILE = "word_terms.safetensors"
WIDTH = 256


class WordTerms(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.reading = nn.Linear(hidden, 3 * WIDTH)  # A word as the one before, as itself, and as the one after.
        self.output = nn.Linear(WIDTH, len(Term))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, states: Tensor, opens: Tensor) -> Tensor:
        """Float32 terms from the state at each word's last token, with `<CT>`'s after each sentence.

        `opens` marks each sentence's first word.
        """
        before, own, after = self.reading(layer_norm(states, states.shape[1:])).chunk(3, 1)
        joined = pad(before, (0, 0, 1, -1)) * ~opens[:, None] + own + pad(after, (0, 0, -1, 1))
        return self.output(gelu(joined)).float()

    @classmethod
    def load(cls, folder: Path, hidden: int) -> "WordTerms":
        head = cls(hidden)
        try:
            head.load_state_dict(load_file(folder / WORD_TERMS_FILE))
        except (FileNotFoundError, SafetensorError, RuntimeError) as error:
            raise InerdError(
                f"{folder / WORD_TERMS_FILE} is missing or damaged. Copy the whole model again."
            ) from error
        return head


def term_table(terms: Tensor, repeats: Tensor) -> Tensor:
    """Each word's terms as choices use them, then their negatives. `Walk.terms` indexes this.

    A token's logit speaks for all its places, so a word that comes again gets only its share against the next.
    """
    starts = terms[:, Term.STARTS]
    later = starts[torch.arange(len(starts), device=starts.device) + repeats]
    terms = terms + pad((logsigmoid(starts - later) * (repeats > 0))[:, None], (0, len(Term) - 1))
    return torch.cat([terms, -terms], 1)


def chosen_terms(table: Tensor, indices: Tensor) -> Tensor:
    """From a `term_table`. An index of -1 gives zero."""
    return torch.where(indices >= 0, table.flatten()[indices], 0)
