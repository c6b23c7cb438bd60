"""The DeepSpeed engine: loading a model into it, and one optimizer step."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import deepspeed
import torch
from torch.nn.functional import cross_entropy
from transformers.integrations.deepspeed import HfDeepSpeedConfig, unset_hf_deepspeed_config

from inerd_train import ranks
from inerd_train.errors import InerdError
from inerd_train.models.attention import to_device
from inerd_train.models.cpu import keep_freed_memory
from inerd_train.models.network import Network
from inerd_train.models.sharding import whole_shape
from inerd_train.sequences.examples import TrainingRow
from inerd_train.sequences.packing import filler
from inerd_train.training.deepspeed_config import zero_stage
from inerd_train.training.optimizer import BETAS, EPSILON, UnshardedAdamW


class StepResult(NamedTuple):
    loss: float
    grad_norm: float
    tokens: int
    """Prompts and answers on all ranks, with neither type lists nor padding."""


def start_deepspeed() -> None:
    deepspeed.utils.logger.setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch.distributed")  # About DeepSpeed's calls.
    # Otherwise DeepSpeed spends a minute compiling a shared-memory op on a CPU, which training does not need.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if ranks.device().type == "cpu":
        keep_freed_memory()
    ranks.join()
    deepspeed.init_distributed(dist_init_required=False, verbose=False)


@contextmanager
def sharded_loading(config: dict[str, Any]) -> Iterator[None]:
    """Under ZeRO-3, a model that is loaded inside is sharded as it is built, and so is never whole on a rank."""
    holder = HfDeepSpeedConfig(config)  # transformers keeps only a weak reference.
    try:
        yield
    finally:
        del holder
        unset_hf_deepspeed_config()


class Engine:
    def __init__(
        self,
        network: Network,
        config: dict[str, Any],
        weight_decay: float,
        max_grad_norm: float,
        whole_vocabulary: bool,
    ) -> None:
        self.network = network
        self.stage = zero_stage(config)
        self._filler = filler(network.markers, whole_vocabulary)
        if self.stage < 3:
            network.to(ranks.device())
        self.trainable = {name: each for name, each in network.named_parameters() if each.requires_grad}
        decays: dict[float, list[torch.nn.Parameter]] = {}
        for parameter in self.trainable.values():
            is_matrix = len(whole_shape(parameter)) > 1
            decays.setdefault(weight_decay if is_matrix else 0.0, []).append(parameter)
        groups = [{"params": parameters, "weight_decay": decay} for decay, parameters in decays.items()]
        self.optimizer = (
            torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)
            if self.stage
            else UnshardedAdamW(groups, max_grad_norm)
        )
        try:
            self.deepspeed = deepspeed.initialize(model=network, optimizer=self.optimizer, config=config)[0]
        except (ValueError, AssertionError) as error:
            raise InerdError(f"DeepSpeed refuses this config: {error}") from error
        if not self.stage and ranks.world_size() == 1:
            self.deepspeed.enable_backward_allreduce = False
            if ranks.device().type == "cpu" and not whole_vocabulary:
                network.use_sparse_gradients()

    def step(self, rows: Sequence[TrainingRow | None], learning_rate: float) -> StepResult:
        """The loss is the mean over the whole step's targets, so ranks and packing do not change the gradient."""
        own = [row for row in rows if row]
        targets, tokens = ranks.total(sum(len(row.targets) for row in own), sum(row.sentence_tokens for row in own))
        targets = max(targets, 1)
        self.deepspeed.train()
        losses = []
        for number, row in enumerate(rows, 1):
            if self.stage == 3:
                self.deepspeed.set_gradient_accumulation_boundary(number == len(rows))
            if row:
                logits = self.deepspeed(row.row)
                loss = cross_entropy(logits, to_device(row.targets, logits.device), reduction="sum") / targets
            else:
                loss = self.deepspeed(self._filler)[0, 0] * 0
            self.deepspeed.backward(loss * ranks.world_size())  # DeepSpeed averages over the ranks.
            losses.append(loss.detach())
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        had_moments = any(self.optimizer.state.values())
        self.deepspeed.step()
        if self.stage in (1, 2) and not had_moments:
            # ZeRO links parameters to their moments after the first group's step, when the second has none yet.
            self.deepspeed.optimizer._relink_hp_params_optimizer_state()
        grad_norm = float(self.deepspeed.get_global_grad_norm())
        # ZeRO reports a gradient that is not finite as -1.
        return StepResult(ranks.total(float(sum(losses)))[0], grad_norm if grad_norm >= 0 else math.nan, int(tokens))

    def close(self) -> None:
        """Give the memory back. DeepSpeed's hooks hold on to parameters and optimizer state."""
        self.deepspeed.destroy()
        self.optimizer.state.clear()
        for parameter in self.network.parameters():
            parameter.grad = None
            parameter.data = parameter.new_empty(0)
            parameter.__dict__.clear()
        del self.deepspeed, self.optimizer, self.trainable, self.network
