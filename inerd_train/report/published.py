"""The figures of Deußer et al. 2023, "Informed Named Entity Recognition Decoding for Generative Language Models".

Also the published means of the zero-shot benchmark.
"""

import re
from collections.abc import Iterable
from pathlib import PurePath

from inerd_train.corpora.catalogue import NAMES

CORPORA = NAMES
USUAL_ONTONOTES = "ontonotes5_small"

_MODELS = {
    "GPT2-XL": r"gpt2-xl",
    "BioMedLM": r"biomedlm",
    "RedPajama": r"redpajama-incite-base-3b(-v1)?",
    "Falcon": r"falcon-7b",
    "Llama-7b": r"llama-7b(-hf)?",
    "Llama-13b": r"llama-13b(-hf)?",
}


def _row(*figures: float | None) -> dict[str, float]:
    return {corpus: figure for corpus, figure in zip(CORPORA, figures, strict=True) if figure is not None}


# (model, corpora): (size, LoRA, F1)
TABLE_1 = {
    ("GPT2-XL", "all"): ("1.5B", False, 72.91),
    ("RedPajama", "all"): ("3B", False, 73.61),
    ("Falcon", "all"): ("7B", True, 62.64),
    ("Llama-7b", "all"): ("7B", True, 71.81),
    ("Llama-13b", "all"): ("13B", True, 70.86),
    ("GPT2-XL", "bio"): ("1.5B", False, 79.30),
    ("BioMedLM", "bio"): ("2.7B", False, 81.31),
    ("Llama-7b", "bio"): ("7B", True, 76.18),
}

TABLE_2 = {
    "GPT2-XL": _row(89.57, 90.54, 83.39, 50.95, 43.40, 58.49, 79.30, 75.96),
    "BioMedLM": {"jnlpba": 59.06, "ncbi_disease": 84.05},
    "RedPajama": _row(91.06, 92.09, 86.93, 51.25, 49.03, 57.65, 81.17, 80.69),
    "Llama-7b": _row(90.33, 91.83, 83.19, 51.01, 43.41, 46.70, 77.46, 74.13),
    "Llama-13b": _row(90.88, 92.09, 81.68, 50.22, 39.90, 57.85, 75.37, 75.56),
}

TABLE_3 = {
    "GPT2-XL": _row(91.51, 92.71, 86.15, 51.63, 53.25, 58.70, 83.79, 81.69),
    "BioMedLM": {"jnlpba": 60.08, "ncbi_disease": 86.37},
    "RedPajama": _row(91.06, 92.09, 87.71, 51.81, 55.26, 59.38, 85.75, 82.82),
    "Llama-7b": _row(92.75, 94.10, 84.27, 51.72, 55.59, 57.91, 80.81, 82.42),
    "Llama-13b": _row(93.09, 94.21, 84.58, 51.13, 55.76, 59.27, 85.07, 83.75),
}

# The lower half of Table 3, which the paper takes from each system's own publication.
ENCODERS = {
    "BERT-Base": {"conll2003": 92.4, "ncbi_disease": 86.37},
    "BERT-Large": {"conll2003": 92.8},
    "BioBERT": {"jnlpba": 77.59, "ncbi_disease": 89.71},
    "PL-Marker": {"conll2003": 94.0, "ontonotes5": 91.9, USUAL_ONTONOTES: 91.9, "fewnerd": 70.9},
    "FiNER-LFs": {"finer_ord": 79.48},
    "CrossWeigh": {"conll2003": 93.43, "conllpp": 94.28, "wnut17": 50.03},
    "CL-KL": {"conll2003": 93.85, "conllpp": 94.81, "wnut17": 60.45, "ncbi_disease": 88.96},
}

# Llama-7b. corpus: {(coarse-tuned, decoding): (without fine-tuning, with it)}
TABLE_4 = {
    "conll2003": {
        (True, "informed"): (90.33, 92.75),
        (True, "free"): (86.52, 92.43),
        (False, "informed"): (0.0, 91.81),
        (False, "free"): (0.0, 91.72),
    },
    "conllpp": {
        (True, "informed"): (91.83, 94.10),
        (True, "free"): (87.81, 93.71),
        (False, "informed"): (0.0, 93.14),
        (False, "free"): (0.0, 93.01),
    },
}


# Mean F1 over the seven sets: (system, size, whether the types had descriptions, as published, without misc)
ZERO_SHOT_MEANS = [
    ("ChatGPT (gpt-3.5)", "", False, 47.5, None),
    ("GLiNER-S", "50M", False, 52.7, None),
    ("UniversalNER", "7B", False, 53.7, None),
    ("ReDefiNER", "0.8B", False, 56.2, None),
    ("GLiNER-L", "300M", False, 60.9, 63.2),
    ("GNER", "11B", False, 69.1, None),
    ("ReDefiNER", "0.8B", True, 69.9, None),
    ("B2NER", "20B", False, 72.1, None),
    ("Just Pass Twice", "8B", True, 74.1, None),
]


def paper_model(origin: str) -> str | None:
    """The paper's name for a Hub id or path, if the paper has that model."""
    name = PurePath(origin).name.lower()
    return next((model for model, pattern in _MODELS.items() if re.fullmatch(pattern, name)), None)


def corpora_name(corpora: Iterable[str]) -> str:
    """The paper's two mixtures go by its names. CoNLL++ adds no training sentences to CoNLL-2003."""
    names = set(corpora)
    if names | {"conllpp"} == set(CORPORA):
        return "all"
    return "bio" if names == {"jnlpba", "ncbi_disease"} else " + ".join(sorted(names))


def corpus_order(corpus: str) -> tuple[int, str]:
    """The paper's order of columns, then other corpora by name."""
    place = "ontonotes5" if corpus == USUAL_ONTONOTES else corpus
    return CORPORA.index(place) if place in CORPORA else len(CORPORA), corpus
