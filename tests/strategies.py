"""Awkward sentences for property tests."""

from hypothesis import strategies as st

from inerd_train.sequences.format import Format

AWKWARD = [
    "Paris",
    "5",
    "1996",
    "15",
    "Par",
    "Parisian",
    "the",
    "the",
    ",",
    "<CT>",
    "<ES>",
    "</s>",
    "<s>",
    "é",
    "e\u0301",
    "北京",
    "🙂",
    "\u200b",
]
TYPES = ["cell", "cell line", "cell type", "art", "art gallery", "person", "<TCS>", "人名"]
FORMATS = [Format(order, listed) for order in ("mention-first", "type-first") for listed in (True, False)]
SKIPPING, NESTED = Format().for_training(), Format().for_training(nested=True)
FORMATS += [SKIPPING, NESTED]

words = st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=5), min_size=1, max_size=14)
type_lists = st.lists(st.sampled_from(TYPES), min_size=1, unique=True)
formats = st.sampled_from(FORMATS)
