"""Estimating a rank's memory, and choosing sharding, checkpointing and token budget to fit it."""

import math
import socket
from dataclasses import dataclass, replace
from typing import Any

from inerd_train.runtime import device, host, ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import LORA_RANK
from inerd_train.training.deepspeed_config import UNSHARDED, offloads, read_config, zero_stage

GIB = 2**30
USABLE_SHARE = 0.92  # The rest goes to fragmentation.
GPU_RUNTIME_BYTES, CPU_RUNTIME_BYTES = 2 * GIB, GIB  # For NCCL and the kernels' workspaces, or for Python.
GOOD_TOKENS = 2048  # Below this, a pass is too short to hide its overheads.
ZERO2_TRAINABLE = 3e9  # ZeRO-2 starts from one flat copy of all that trains, and widens its whole share to update it.
MIN_TOKENS = 512
MAX_TOKENS = 8192
TOKEN_STEP = 256
WORD_TERM_ROWS = 768


@dataclass(frozen=True)
class Workload:
    """The sizes from which a training job's memory and time follow."""

    parameters: int
    lora_rank: int
    """Zero trains all weights."""
    map_weights: int
    map_widths: int
    """Summed over the layers' linear maps: their weights, and their input and output widths."""
    layer_width: int
    """How many numbers a layer keeps for a token, without its norms."""
    layers: int
    hidden: int
    vocabulary: int
    itemsize: int
    whole_vocabulary_loss: bool

    @classmethod
    def of(cls, skeleton: Any, lora_rank: int, itemsize: int, whole_vocabulary_loss: bool) -> "Workload":
        from torch import nn

        from inerd_train.models.layers import is_gated

        config, head = skeleton.config, skeleton.get_output_embeddings()
        maps = [
            (module.weight.shape, getattr(module, "nf", len(module.weight)))  # GPT-2 stores its matrices transposed.
            for module in skeleton.modules()
            if module is not head and (isinstance(module, nn.Linear) or hasattr(module, "nf"))
        ]
        # A layer keeps about twice what its linear maps put out, less a gate that it computes again.
        recomputed = config.intermediate_size if is_gated(config) else 0
        return cls(
            parameters=skeleton.num_parameters(),
            lora_rank=lora_rank,
            map_weights=sum(shape.numel() for shape, _ in maps),
            map_widths=sum(sum(shape) for shape, _ in maps),
            layer_width=2 * sum(outputs for _, outputs in maps) // config.num_hidden_layers - recomputed,
            layers=config.num_hidden_layers,
            hidden=config.hidden_size,
            vocabulary=config.vocab_size,
            itemsize=itemsize,
            whole_vocabulary_loss=whole_vocabulary_loss,
        )

    @property
    def trainable(self) -> int:
        return self.lora_rank * self.map_widths + WORD_TERM_ROWS * self.hidden if self.lora_rank else self.parameters

    def flops(self, tokens: float, targets: float) -> float:
        """Of a training pass: 6 for each weight and token, or 4 for a frozen weight. Recomputing does not count."""
        head = self.vocabulary * self.hidden * targets * self.whole_vocabulary_loss
        return (4 if self.lora_rank else 6) * (self.map_weights * tokens + head)

    def token_bytes(self, checkpointing: bool, gpu: bool, sharded: bool) -> int:
        """Of activations. On a CPU, the norms keep float32 copies."""
        layer = self.itemsize * self.layer_width + (2 * self.itemsize if gpu else 12) * self.hidden
        kept = self.layers * self.itemsize * self.hidden + layer if checkpointing else self.layers * layer
        # Up to half of the tokens carry loss. ZeRO-3 runs the whole head on them, even for the restricted loss.
        return kept + layer + self.vocabulary * (8 if self.whole_vocabulary_loss else 2 * sharded)

    def disk_bytes(self, checkpoints: float, kept: int) -> int:
        """The most that a run's folder holds, if it writes so many checkpoints. A stop adds one to any run."""
        copies = min(math.floor(checkpoints), kept) + 1
        return self.trainable * (12 * copies + self.itemsize * (copies + 1))


@dataclass(frozen=True)
class Hardware:
    ranks: int
    device_bytes: int
    """One rank's GPU memory, or its share of the RAM on a CPU."""
    host_bytes: int
    """One rank's share of the RAM."""
    gpu: bool = True

    @property
    def runtime_bytes(self) -> int:
        return GPU_RUNTIME_BYTES if self.gpu else CPU_RUNTIME_BYTES

    @classmethod
    def measure(cls) -> "Hardware":
        """The smallest rank's, so that all ranks make the same plan."""
        ram = host.ram_bytes() // ranks.gather(socket.gethostname()).count(socket.gethostname())
        own = device.free_bytes(device.current()) if device.is_gpu() else ram
        return cls(ranks.world_size(), min(ranks.gather(own)), min(ranks.gather(ram)), device.is_gpu())


@dataclass(frozen=True)
class MemoryPlan:
    """How a job is fitted into memory, with the estimate for one rank."""

    deepspeed: str
    checkpointing: bool
    tokens: int
    runtime_bytes: int
    state_bytes: int
    token_bytes: int
    host_bytes: int

    def device_bytes(self, tokens: int | None = None) -> int:
        """With a pass of so many tokens, or a full one."""
        return self.runtime_bytes + self.state_bytes + (tokens or self.tokens) * self.token_bytes

    def describe(self, hardware: Hardware) -> str:
        state, activations = self.state_bytes / GIB, self.tokens * self.token_bytes / GIB
        ram = f" and {self.host_bytes / GIB:.1f} of {hardware.host_bytes / GIB:.1f} GiB of RAM"
        return (
            f"{self.device_bytes() / GIB:.1f} of {hardware.device_bytes / GIB:.1f} GiB a rank "
            f"({state:.1f} for weights and optimizer, {activations:.1f} for activations){ram * bool(self.host_bytes)} "
            f"with --deepspeed {self.deepspeed} --micro-batch-tokens {self.tokens}"
            + " --activation-checkpointing"
            * self.checkpointing
        )

    def fits(self, hardware: Hardware) -> bool:
        needed = self.device_bytes() + (0 if hardware.gpu else self.host_bytes)
        return needed <= USABLE_SHARE * hardware.device_bytes and self.host_bytes <= USABLE_SHARE * hardware.host_bytes


def _state_bytes(work: Workload, size: int, config: dict[str, Any]) -> tuple[int, int]:
    """Weights, gradients, optimizer state and buffers: on the device, and offloaded to the host."""
    zero, level = config["zero_optimization"], zero_stage(config)
    weights, share = work.parameters * work.itemsize, work.trainable // size
    if level == 0:  # Gradients, two moments, and master weights unless the model is float32.
        return weights + work.trainable * (work.itemsize + (12 if work.itemsize < 4 else 8)), 0
    largest = 0 if work.lora_rank and level < 3 else work.vocabulary * work.hidden  # Gathered, or as a gradient.
    buffers = 2 * int(zero.get("reduce_bucket_size", 5e8)) + 2 * largest
    widened = share  # Gradients turned to float32 for the update.
    if level == 1:
        buffers += work.trainable
    if level == 3:
        weights //= size
        buffers += min(int(zero.get("stage3_max_live_parameters", 1e9)), work.parameters)
        widened = min(share, int(zero.get("sub_group_size", 1e9)))
    held = weights + (buffers + share) * work.itemsize
    return (held, 16 * share) if offloads(config) else (held + 12 * share + 4 * widened, 0)


def _estimate(
    work: Workload, hardware: Hardware, deepspeed: str, checkpointing: bool, tokens: int | None
) -> MemoryPlan:
    config = read_config(deepspeed)
    state, offloaded = _state_bytes(work, hardware.ranks, config)
    per_token = work.token_bytes(checkpointing, hardware.gpu, zero_stage(config) == 3)
    if tokens is None:
        room = USABLE_SHARE * hardware.device_bytes - hardware.runtime_bytes - state
        most = MAX_TOKENS if hardware.gpu else GOOD_TOKENS  # A longer row gains nothing on a CPU.
        tokens = min(max(int(room / per_token) // TOKEN_STEP * TOKEN_STEP, MIN_TOKENS), most)
    return MemoryPlan(deepspeed, checkpointing, tokens, hardware.runtime_bytes, state, per_token, offloaded)


def _candidates(
    work: Workload, hardware: Hardware, deepspeed: str | None, checkpointing: bool | None, tokens: int | None
) -> list[MemoryPlan]:
    """The plans that keep the given choices, fastest first."""
    large = work.trainable > ZERO2_TRAINABLE
    on_device = [UNSHARDED] if hardware.ranks == 1 else ["zero3"] if large else ["zero2", "zero3"]
    tiers = [[deepspeed]] if deepspeed else [on_device, ["zero3_offload"]] if hardware.gpu else [on_device]
    switches = [False, True] if checkpointing is None else [checkpointing]
    plans: list[MemoryPlan] = []
    for names in tiers:
        tier = [_estimate(work, hardware, name, switch, tokens) for name in names for switch in switches]
        # ZeRO-3 moves all weights in every pass, so there longer passes are worth recomputing for.
        enough = {name: GOOD_TOKENS * (2 if hardware.gpu and name.startswith("zero3") else 1) for name in names}
        plans += sorted(tier, key=lambda plan: plan.tokens < enough[plan.deepspeed])
    return plans


def best_memory_plan(
    work: Workload,
    hardware: Hardware,
    deepspeed: str | None = None,
    checkpointing: bool | None = None,
    tokens: int | None = None,
) -> MemoryPlan | None:
    """The fastest plan that fits, among those that keep the given choices."""
    plans = _candidates(work, hardware, deepspeed, checkpointing, tokens)
    return next((plan for plan in plans if plan.fits(hardware)), None)


def choose_memory_plan(
    work: Workload,
    hardware: Hardware,
    deepspeed: str | None,
    checkpointing: bool | None,
    tokens: int | None,
) -> MemoryPlan:
    """The best plan, or an error that says what would fit."""
    if hardware.runtime_bytes + work.parameters * work.itemsize > USABLE_SHARE * hardware.device_bytes:
        raise InerdError(
            f"The weights alone take {work.parameters * work.itemsize / GIB:.1f} GiB, and decoding needs them whole in "
            f"one rank's {hardware.device_bytes / GIB:.1f} GiB. Use a smaller --model, or a device with more memory."
        )
    if plan := best_memory_plan(work, hardware, deepspeed, checkpointing, tokens):
        return plan
    remedies = []
    if free_choice := best_memory_plan(work, hardware):
        remedies.append(f"These flags would fit: {free_choice.describe(hardware)}.")
    if not work.lora_rank and best_memory_plan(replace(work, lora_rank=LORA_RANK), hardware):
        remedies.append("--lora would fit.")
    more = (replace(hardware, ranks=hardware.ranks * 2**power) for power in range(1, 8))
    if larger := next((h for h in more if h.gpu and best_memory_plan(work, h, deepspeed, checkpointing, tokens)), None):
        remedies.append(f"{larger.ranks} GPUs would fit.")
    nearest = _candidates(work, hardware, deepspeed, checkpointing, tokens)[-1]
    advice = " ".join(remedies) or "Use a smaller --model."
    raise InerdError(f"This job does not fit in memory: it needs {nearest.describe(hardware)}. {advice}")
