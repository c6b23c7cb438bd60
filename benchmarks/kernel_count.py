"""Counts the kernels of a 7B LoRA step, on the meta device: `python benchmarks/kernel_count.py --data-dir DIR`.

It runs one rank's rows of the default recipe through Qwen2.5-7B's shape, forward and backward, and needs no GPU.
"""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import torch
from cyclopts import Parameter, run
from measuring import table_head, table_row
from subjects import trained_tokenizer
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig

from inerd_train.corpora.opening import open_corpora, without_repeats
from inerd_train.models.loading import skeleton_of, wrap
from inerd_train.models.lora import add_adapter, fuse_adapters
from inerd_train.models.source import fetch_model
from inerd_train.runtime.settings import LORA_ALPHA, LORA_RANK
from inerd_train.sequences.cache import prepare_split
from inerd_train.sequences.format import Format
from inerd_train.study.estimates import GPUS, SHAPES
from inerd_train.training.batches import Batches
from inerd_train.training.memory import GIB, Hardware, Workload, best_memory_plan

RANKS, BATCH_SIZE = 8, 512
NO_KERNEL = ("_unsafe_view", "empty", "new_empty", "detach")


class Kernels(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if not operator.is_view and (name := operator.__name__.partition(".")[0]) not in NO_KERNEL:
            self.counts[name] += 1
        return operator(*arguments, **(options or {}))


class FusedNorm(torch.autograd.Function):
    """As on a GPU: one kernel each way, which keeps its input."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(states)
        return states * weight

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.saved_tensors[0], None


def fused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float) -> Tensor:
    bias = mask.expand(-1, query.shape[1], -1, -1)
    return torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, bias, True, scale=scale)[0]


def keep(kept: dict[int, Tensor], tensor: Tensor) -> Tensor:
    kept[tensor.untyped_storage()._cdata] = tensor
    return tensor


def main(
    data_dir: Annotated[Path | None, Parameter(env_var="INERD_DATA_DIR")] = None,
    tokenizer: str | None = "HuggingFaceTB/SmolLM2-135M",
    dataset: str = "all",
    steps: int = 5,
) -> None:
    """Print the kernels, the passes and the kept activations of each step. `--tokenizer=` trains one on the data."""
    corpora = without_repeats(open_corpora([dataset], data_dir=data_dir))
    vocabulary = fetch_model(tokenizer).vocabulary if tokenizer else trained_tokenizer(corpora)
    key = fetch_model(tokenizer).tokenizer_fingerprint if tokenizer else vocabulary.tokenizer.backend_tokenizer.to_str()
    splits = [prepare_split(corpus, "validation", key, lambda: vocabulary) for corpus in corpora]
    batches = Batches(
        splits,
        vocabulary,
        Format().for_training(varied_lists=True),
        context=32768,
        batch_size=BATCH_SIZE,
        seed=0,
        vary_lists=True,
    )
    lm = skeleton_of(AutoConfig.for_model(**SHAPES["Qwen/Qwen2.5-7B"]))
    plan = best_memory_plan(Workload.of(lm, LORA_RANK, 2, False), Hardware(RANKS, GPUS["a100-40"][0] * GIB, 50 * GIB))
    with torch.device("meta"):
        network = wrap(lm, vocabulary, has_markers=False)
        network.add_word_terms()
        add_adapter(network, LORA_RANK, LORA_ALPHA, 0.0)
    fuse_adapters(network.to(torch.bfloat16).train())
    weights = {parameter.untyped_storage()._cdata for parameter in network.parameters()}

    all_rows = [batches.rows(step, plan.tokens, 0, RANKS) for step in range(1, 12 * steps + 1)]
    print(f"On 40 GB a pass may hold {plan.tokens:,} tokens, at an estimated {plan.token_bytes / 1e6:.2f} MB each.")
    print(f"{sum(len(rows) == 1 for rows in all_rows)} of {len(all_rows)} steps take one pass.")
    table_head("step", "passes", "tokens", "kernels", "kept MB a token")
    for step, rows in enumerate(all_rows[:steps], 1):
        kept: dict[int, Tensor] = {}
        network.zero_grad()
        with (
            patch("torch.nn.functional.rms_norm", lambda states, shape, weight, eps: FusedNorm.apply(states, weight)),
            patch("inerd_train.models.attention.scaled_dot_product_attention", fused_attention),
            torch.autograd.graph.saved_tensors_hooks(partial(keep, kept), lambda tensor: tensor),
            Kernels() as kernels,
        ):
            for row in filter(None, rows):
                network(row.row).sum().backward()
        tokens = sum(len(row.row.ids) for row in filter(None, rows))
        size = sum(tensor.untyped_storage().nbytes() for address, tensor in kept.items() if address not in weights)
        table_row(step, len(rows), tokens, kernels.counts.total(), size / tokens / 1e6)
    print("\nThe last step's commonest:", ", ".join(f"{name} {n}" for name, n in kernels.counts.most_common(12)))


if __name__ == "__main__":
    run(main)
