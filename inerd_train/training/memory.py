"""Estimating a rank's memory, and choosing sharding, checkpointing and token budget to fit it."""

from dataclasses import dataclass, replace
from typing import Any

from inerd_train.errors import InerdError
from inerd_train.training.deepspeed_config import UNSHARDED, offloads, read_config, zero_stage

GIB = 2**30
USABLE_SHARE = 0.92  # The rest goes to fragmentation.
RUNTIME_BYTES = 2 * GIB  # CUDA, NCCL and Python.
GOOD_TOKENS = 2048  # Below this, a pass is too short to hide its overheads.
ZERO2_TRAINABLE = 3e9  # ZeRO-2 starts from one flat copy of all that trains, and widens its whole share to update it.
MIN_TOKENS = 512
MAX_TOKENS = 8192
TOKEN_STEP = 256


@dataclass(frozen=True)
class Workload:
    parameters: int
    trainable: int
    layers: int
    hidden: int
    layer_outputs: int
    """Summed widths of one layer's linear maps."""
    vocabulary: int
    itemsize: int
    whole_vocabulary_loss: bool = False

    @classmethod
    def of(cls, skeleton: Any, lora_rank: int | None, itemsize: int, whole_vocabulary_loss: bool) -> "Workload":
        from torch import nn

        config, head = skeleton.config, skeleton.get_output_embeddings()
        maps = [
            (module.weight.shape, getattr(module, "nf", len(module.weight)))  # GPT-2 stores its matrices transposed.
            for module in skeleton.modules()
            if module is not head and (isinstance(module, nn.Linear) or hasattr(module, "nf"))
        ]
        parameters = skeleton.num_parameters()
        return cls(
            parameters=parameters,
            trainable=lora_rank * sum(sum(shape) for shape, _ in maps) if lora_rank else parameters,
            layers=config.num_hidden_layers,
            hidden=config.hidden_size,
            layer_outputs=sum(outputs for _, outputs in maps) // config.num_hidden_layers,
            vocabulary=config.vocab_size,
            itemsize=itemsize,
            whole_vocabulary_loss=whole_vocabulary_loss,
        )

    def token_bytes(self, checkpointing: bool) -> int:
        """Activations: about twice what the linear maps put out, and the norms' float32 copies."""
        layer = 2 * self.itemsize * self.layer_outputs + 12 * self.hidden
        kept = self.layers * self.itemsize * self.hidden + layer if checkpointing else self.layers * layer
        # Up to half of the tokens carry loss. ZeRO-3 runs the whole head on them, even for the restricted loss.
        return kept + layer + self.vocabulary * (8 if self.whole_vocabulary_loss else 2)


@dataclass(frozen=True)
class Hardware:
    ranks: int
    device_bytes: int
    """One rank's GPU memory, or its share of the RAM on a CPU."""
    host_bytes: int
    """One rank's share of the RAM."""
    gpu: bool = True


@dataclass(frozen=True)
class Plan:
    deepspeed: str
    checkpointing: bool
    tokens: int
    state_bytes: int
    activation_bytes: int
    host_bytes: int

    def describe(self, hardware: Hardware) -> str:
        state, activations = self.state_bytes / GIB, self.activation_bytes / GIB
        host = f" and {self.host_bytes / GIB:.1f} of {hardware.host_bytes / GIB:.1f} GiB of RAM"
        return (
            f"{RUNTIME_BYTES / GIB + state + activations:.1f} of {hardware.device_bytes / GIB:.1f} GiB a rank "
            f"({state:.1f} for weights and optimizer, {activations:.1f} for activations){host * bool(self.host_bytes)} "
            f"with --deepspeed {self.deepspeed} --micro-batch-tokens {self.tokens}"
            + " --activation-checkpointing"
            * self.checkpointing
        )

    def fits(self, hardware: Hardware) -> bool:
        device = RUNTIME_BYTES + self.state_bytes + self.activation_bytes + (0 if hardware.gpu else self.host_bytes)
        return device <= USABLE_SHARE * hardware.device_bytes and self.host_bytes <= USABLE_SHARE * hardware.host_bytes


def _state_bytes(work: Workload, ranks: int, config: dict[str, Any]) -> tuple[int, int]:
    """Weights, gradients, optimizer state and buffers: on the device, and offloaded to the host."""
    zero, stage = config["zero_optimization"], zero_stage(config)
    weights, share = work.parameters * work.itemsize, work.trainable // ranks
    if stage == 0:  # Gradients, two moments, and master weights unless the model is float32.
        return weights + work.trainable * (work.itemsize + (12 if work.itemsize < 4 else 8)), 0
    largest = work.vocabulary * work.hidden
    buffers = 2 * int(zero.get("reduce_bucket_size", 5e8)) + 2 * largest
    widened = share  # Gradients turned to float32 for the update.
    if stage == 1:
        buffers += work.trainable
    if stage == 3:
        weights //= ranks
        buffers += min(int(zero.get("stage3_max_live_parameters", 1e9)), work.parameters)
        widened = min(share, int(zero.get("sub_group_size", 1e9)))
    device = weights + (buffers + share) * work.itemsize
    return (device, 16 * share) if offloads(config) else (device + 12 * share + 4 * widened, 0)


def _estimate(work: Workload, hardware: Hardware, deepspeed: str, checkpointing: bool, tokens: int | None) -> Plan:
    state, host = _state_bytes(work, hardware.ranks, read_config(deepspeed))
    per_token = work.token_bytes(checkpointing)
    if tokens is None:
        room = USABLE_SHARE * hardware.device_bytes - RUNTIME_BYTES - state
        most = MAX_TOKENS if hardware.gpu else GOOD_TOKENS  # A longer row gains nothing on a CPU.
        tokens = min(max(int(room / per_token) // TOKEN_STEP * TOKEN_STEP, MIN_TOKENS), most)
    return Plan(deepspeed, checkpointing, tokens, state, tokens * per_token, host)


def _candidates(
    work: Workload, hardware: Hardware, deepspeed: str | None, checkpointing: bool | None, tokens: int | None
) -> list[Plan]:
    """Fastest first."""
    large = work.trainable > ZERO2_TRAINABLE
    on_device = [UNSHARDED] if hardware.ranks == 1 else ["zero3"] if large else ["zero2", "zero3"]
    tiers = [[deepspeed]] if deepspeed else [on_device, ["zero3_offload"]] if hardware.gpu else [on_device]
    switches = [False, True] if checkpointing is None else [checkpointing]
    plans: list[Plan] = []
    for names in tiers:
        tier = [_estimate(work, hardware, name, switch, tokens) for name in names for switch in switches]
        # ZeRO-3 moves all weights in every pass, so there longer passes are worth recomputing for.
        enough = {name: GOOD_TOKENS * (2 if hardware.gpu and name.startswith("zero3") else 1) for name in names}
        plans += sorted(tier, key=lambda plan: plan.tokens < enough[plan.deepspeed])
    return plans


def best_plan(
    work: Workload,
    hardware: Hardware,
    deepspeed: str | None = None,
    checkpointing: bool | None = None,
    tokens: int | None = None,
) -> Plan | None:
    """The fastest plan that fits, among those that keep the given choices."""
    plans = _candidates(work, hardware, deepspeed, checkpointing, tokens)
    return next((plan for plan in plans if plan.fits(hardware)), None)


def choose_plan(
    work: Workload,
    hardware: Hardware,
    lora_work: Workload,
    deepspeed: str | None,
    checkpointing: bool | None,
    tokens: int | None,
) -> Plan:
    """The best plan, or an error that says what would fit."""
    if RUNTIME_BYTES + work.parameters * work.itemsize > USABLE_SHARE * hardware.device_bytes:
        raise InerdError(
            f"The weights alone take {work.parameters * work.itemsize / GIB:.1f} GiB, and decoding needs them whole in "
            f"one rank's {hardware.device_bytes / GIB:.1f} GiB. Use a smaller --model, or a device with more memory."
        )
    if plan := best_plan(work, hardware, deepspeed, checkpointing, tokens):
        return plan
    remedies = []
    if free_choice := best_plan(work, hardware):
        remedies.append(f"These flags would fit: {free_choice.describe(hardware)}.")
    if lora_work != work and best_plan(lora_work, hardware):
        remedies.append("--lora would fit.")
    more = (replace(hardware, ranks=hardware.ranks * 2**power) for power in range(1, 8))
    if larger := next((h for h in more if h.gpu and best_plan(work, h, deepspeed, checkpointing, tokens)), None):
        remedies.append(f"{larger.ranks} GPUs would fit.")
    nearest = _candidates(work, hardware, deepspeed, checkpointing, tokens)[-1]
    advice = " ".join(remedies) or "Use a smaller --model."
    raise InerdError(f"This job does not fit in memory: it needs {nearest.describe(hardware)}. {advice}")
