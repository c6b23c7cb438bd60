"""One corpus's training sentences, with the long ones cut into windows."""

from collections.abc import Sequence

import numpy as np

from inerd_train.errors import InerdError
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.examples import Example
from inerd_train.sequences.format import Mention
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Indices
from inerd_train.sequences.windows import shown, training_windows, window_tokens

WHOLE = -1


class TrainingSet:
    def __init__(self, split: PreparedSplit, rows: Indices, longest: Grammar, context: int) -> None:
        """`longest` has the longest type list that these sentences will be put behind."""
        self.split = split
        self._limit = window_tokens(longest, context)
        tokens, mention_tokens, entities = (
            split.column(name)[rows] for name in ("tokens", "mention_tokens", "entities")
        )
        lengths = tokens + 1 + mention_tokens + entities * longest.entity_overhead
        fits = (tokens <= self._limit) & (len(longest.prefix) + lengths < context)

        windows = []
        long_rows = rows[~fits].tolist()
        for row, (sentence, mentions) in zip(long_rows, split.tokenised(long_rows), strict=True):
            try:
                for start, end, length in training_windows(sentence, mentions, longest, context):
                    windows.append((row, start, end, length))
            except InerdError as error:
                raise InerdError(f"{split.corpus.name}, training sentence {row + 1}: {error}.") from error
        whole = np.stack(np.broadcast_arrays(rows, 0, WHOLE, lengths), 1)[fits]
        items = np.concatenate([whole, np.array(windows, np.int64).reshape(-1, 4)])
        self._places = items[:, :3]
        self.lengths = items[:, 3]
        """For each example, no fewer than the tokens that it puts in a row."""

    def __len__(self) -> int:
        return len(self._places)

    def examples(self, indices: Sequence[int], listed: Sequence[str]) -> list[Example]:
        """Answers hold only the entities whose type is listed."""
        place_in_list = {name: place for place, name in enumerate(listed)}
        places = [place_in_list.get(name) for name in self.split.corpus.types.values()]
        windows = self._places[list(indices)]
        examples = []
        for (_, start, end), (sentence, gold) in zip(
            windows.tolist(), self.split.tokenised(windows[:, 0].tolist()), strict=True
        ):
            end = sentence.words if end == WHOLE else end
            mentions = [
                Mention(mention.start - start, mention.end - start, place)
                for mention in gold
                if start <= mention.start < end and (place := places[mention.type]) is not None
            ]
            examples.append(Example(shown(sentence, start, end, self._limit), mentions))
        return examples
