"""The DeepSpeed engine: loading a model into it, and one optimizer step."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import deepspeed
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from transformers.integrations.deepspeed import HfDeepSpeedConfig, unset_hf_deepspeed_config

from inerd_train.models.layers import compile_layers
from inerd_train.models.loading import load_base
from inerd_train.models.lora import add_adapter, fuse_adapters, load_adapter, merge_adapter
from inerd_train.models.network import Network
from inerd_train.models.packing_check import check_packing
from inerd_train.models.sharding import whole_shape
from inerd_train.models.tiles import to_device
from inerd_train.runtime import device, host, ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.packing import TrainingRow, filler
from inerd_train.training.deepspeed_config import completed, read_config, zero_stage
from inerd_train.training.optimizer import BETAS, EPSILON, UnshardedAdamW
from inerd_train.training.plan import OptimizerSettings, Plan

WORD_TERMS_RATE, WORD_TERMS_MOST_FASTER = 1e-3, 100
WORD_LOSS_WEIGHT = 0.5


class StepResult(NamedTuple):
    """Over all ranks."""

    loss: float
    grad_norm: float
    tokens: int
    """Prompts and answers, with neither type lists nor padding."""
    fed_tokens: int
    """Those that went through the model."""
    targets: int
    peak_bytes: int
    """The fullest rank's."""


def start_deepspeed() -> None:
    deepspeed.utils.logger.setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch.distributed")  # About DeepSpeed's calls.
    # Training needs no compiled op. DeepSpeed would probe compilers for each, and on a CPU spend a minute on one.
    deepspeed.ops.__compatible_ops__ = {}
    device.join_ranks()
    device.set_up_for_training()
    deepspeed.init_distributed(dist_init_required=False, verbose=False)


def start_engine(plan: Plan) -> "Engine":
    """Load the plan's model into DeepSpeed, and make sure that it reads packed rows rightly."""
    start_deepspeed()
    source, lora = plan.source, plan.lora
    config = completed(read_config(plan.memory.deepspeed), plan.precision, plan.optimizer.max_grad_norm)
    sharded = zero_stage(config) == 3
    with _sharded_loading(config):
        network = load_base(source, plan.precision, None if sharded else device.current())
    if not plan.dropout:
        remove_dropout(network.lm)
    torch.manual_seed(plan.seed)  # Loading draws other numbers under ZeRO-3.
    if source.base:
        load_adapter(network, source.folder, lora.dropout)
        if not lora.rank:
            merge_adapter(network)
    elif lora.rank:
        add_adapter(network, *lora)
    if not plan.record.format.skips:
        network.word_terms = None
    elif network.word_terms is None:
        network.add_word_terms()
    if lora.rank and not lora.dropout:  # With dropout, each adapter has an input of its own.
        fuse_adapters(network)
    if plan.memory.checkpointing:
        network.lm.activation_checkpointing_enable({"use_reentrant": sharded})
    if plan.compile:
        compile_layers(network.lm)
    engine = Engine(network, config, plan.optimizer, plan.work.whole_vocabulary_loss)
    engine.packing_error = check_packing(network, source.vocabulary, engine.deepspeed)
    return engine


@contextmanager
def _sharded_loading(config: dict[str, Any]) -> Iterator[None]:
    """Under ZeRO-3, a model that is loaded inside is sharded as it is built, and so is never whole on a rank."""
    holder = HfDeepSpeedConfig(config)  # transformers keeps only a weak reference.
    try:
        yield
    finally:
        del holder
        unset_hf_deepspeed_config()


def remove_dropout(lm: Any) -> None:
    """The config keeps its rates, so a saved model still has them for whoever wants them."""
    for module in lm.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        elif isinstance(getattr(module, "attention_dropout", None), float):
            module.attention_dropout = 0.0


def _word_loss(terms: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Teaches the word terms by themselves what each word does."""
    return binary_cross_entropy_with_logits(terms, targets.nan_to_num(), (~targets.isnan()).float(), reduction="sum")


class Engine:
    """A network and its optimizer in DeepSpeed."""

    def __init__(
        self, network: Network, config: dict[str, Any], settings: OptimizerSettings, whole_vocabulary: bool
    ) -> None:
        self.network = network
        self.zero_stage = zero_stage(config)
        self.packing_error = math.nan
        self._filler = filler(network.markers, whole_vocabulary)
        if self.zero_stage < 3:
            network.to(device.current())
        self.trainable = {name: each for name, each in network.named_parameters() if each.requires_grad}
        # Word terms start from nothing, so they learn faster than the pretrained weights.
        faster = min(max(WORD_TERMS_RATE / settings.learning_rate, 1), WORD_TERMS_MOST_FASTER)
        alike: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
        for name, parameter in self.trainable.items():
            decay = settings.weight_decay if len(whole_shape(parameter)) > 1 else 0.0
            alike.setdefault((decay, faster if name.startswith("word_terms.") else 1.0), []).append(parameter)
        groups = [{"params": each, "weight_decay": decay, "pace": pace} for (decay, pace), each in alike.items()]
        self.optimizer = (
            torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)
            if self.zero_stage
            else UnshardedAdamW(groups, settings.max_grad_norm)
        )
        try:
            self.deepspeed = deepspeed.initialize(model=network, optimizer=self.optimizer, config=config)[0]
        except (ValueError, AssertionError) as error:
            raise InerdError(f"DeepSpeed refuses this config: {error}") from error
        if not self.zero_stage and ranks.world_size() == 1:
            self.deepspeed.enable_backward_allreduce = False
            if not device.is_gpu() and not whole_vocabulary:
                network.use_sparse_gradients()
        if not device.is_gpu():
            host.keep_freed_memory(True)

    def step(self, rows: Sequence[TrainingRow | None], learning_rate: float) -> StepResult:
        """The loss is the mean over the whole step's targets, so ranks and packing do not change the gradient."""
        own = [row for row in rows if row]
        counts = [(len(row.targets), row.sentence_tokens, len(row.row.ids)) for row in own] or [(0, 0, 0)]
        targets, tokens, fed_tokens = map(int, ranks.total(*map(sum, zip(*counts, strict=True))))
        targets = max(targets, 1)
        self.deepspeed.train()
        losses = []
        for number, row in enumerate(rows, 1):
            if self.zero_stage == 3:
                self.deepspeed.set_gradient_accumulation_boundary(number == len(rows))
            logits, terms = self.deepspeed(row.row if row else self._filler, with_terms=True)
            if row:
                loss = cross_entropy(logits, to_device(row.targets, logits.device), reduction="sum") / targets
                if terms is not None:
                    loss = (
                        loss + WORD_LOSS_WEIGHT * _word_loss(terms, to_device(row.word_targets, terms.device)) / targets
                    )
            else:
                loss = logits[0, 0] * 0
            self.deepspeed.backward(loss * ranks.world_size())  # DeepSpeed averages over the ranks.
            losses.append(loss.detach())
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["pace"]
        had_moments = any(self.optimizer.state.values())
        self.deepspeed.step()
        if self.zero_stage in (1, 2) and not had_moments:
            # ZeRO links parameters to their moments after the first group's step, when the second has none yet.
            self.deepspeed.optimizer._relink_hp_params_optimizer_state()
        grad_norm = float(self.deepspeed.get_global_grad_norm())
        grad_norm = grad_norm if grad_norm >= 0 else math.nan  # ZeRO reports a gradient that is not finite as -1.
        sums, peaks = zip(*ranks.gather((float(sum(losses)), device.peak_bytes())), strict=True)
        return StepResult(sum(sums), grad_norm, tokens, fed_tokens, targets, max(peaks))

    def close(self) -> None:
        """Give the memory back. DeepSpeed's hooks hold on to parameters and optimizer state."""
        self.deepspeed.destroy()
        self.optimizer.state.clear()
        for parameter in self.network.parameters():
            parameter.grad = None
            parameter.data = parameter.new_empty(0)
            parameter.__dict__.clear()
        del self.deepspeed, self.optimizer, self.trainable, self.network
        device.release_memory()
