"""From the logits of the allowed tokens to their probabilities."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def choice_log_probs(logits: Tensor, in_order: Tensor) -> Tensor:
    """A row holds the logits of one place's allowed tokens, padded with -inf. Most rows take a softmax.

    A row that is `in_order` holds the words that may start a mention, as they stand in the sentence, then the end.
    Each word in turn is taken with the probability that it has against the end alone, and the end gets what is left.
    Under a softmax, a model also has to learn which of several entities comes first, and often skips one.
    """
    allowed = ~logits.isneginf()
    last = allowed.sum(1, keepdim=True) - 1
    is_word = torch.arange(logits.shape[1], device=logits.device) < last
    margins = torch.where(is_word, logits - logits.gather(1, last), 0)
    passed = logsigmoid(-margins)
    scanned = passed.cumsum(1) - passed + logsigmoid(margins) * is_word
    return torch.where(in_order[:, None] & allowed, scanned, logits.log_softmax(1))
