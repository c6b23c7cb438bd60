"""Loading a model's tokenizer."""

from inerd_train.errors import InerdError
from inerd_train.models.source import ModelSource
from inerd_train.sequences.vocabulary import Vocabulary


def load_vocabulary(source: ModelSource, trust_remote_code: bool = False) -> Vocabulary:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(source.folder, trust_remote_code=trust_remote_code)
    except (ValueError, KeyError, ImportError) as error:
        raise InerdError(f"The tokenizer of {source.name} does not load: {error}") from error
    return Vocabulary(tokenizer)
