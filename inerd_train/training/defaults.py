"""The training settings that follow from the command and the model."""

import json
import statistics
from dataclasses import replace
from typing import Any

from inerd_train.errors import InerdError
from inerd_train.models.network import Network
from inerd_train.models.sharding import gathered, whole_shape
from inerd_train.models.source import ModelSource
from inerd_train.settings import TrainSettings

EPOCHS = {"finetune": 3.0, "coarse-tune": 1.0}
BATCH_SIZE = 16
LORA_ABOVE_PARAMETERS = 3e9
LORA_RANK, LORA_ALPHA = 16, 32
LORA_RATE = {False: 5e-4, True: 2e-4}  # By whether the model is above that size.

# Adam moves a weight by about the learning rate, so the rate has to follow the size of the weights.
RATE_PER_WEIGHT_SIZE = 1.6e-3
# Longer runs get a lower rate, down to half at twice these steps.
SHORT_RUN_STEPS = 300
_KEPT_ON_RESUME = ("epochs", "batch_size", "learning_rate", "lora", "lora_rank", "lora_alpha")


def with_defaults(
    settings: TrainSettings, command: str, source: ModelSource, parameters: int, earlier: dict[str, Any] | None
) -> TrainSettings:
    """All but the learning rate, which needs the weights. A resumed run keeps the values that it began with."""
    if earlier:
        return replace(settings, **{name: earlier["settings"][name] for name in _KEPT_ON_RESUME})
    lora = settings.lora
    if lora is None:
        lora = bool(source.base) or parameters > LORA_ABOVE_PARAMETERS
    rank, alpha = settings.lora_rank or LORA_RANK, settings.lora_alpha or LORA_ALPHA
    if lora and source.base:
        adapter = json.loads((source.folder / "adapter_config.json").read_text())
        rank, alpha = adapter["r"], adapter["lora_alpha"]
        if (settings.lora_rank or rank, settings.lora_alpha or alpha) != (rank, alpha):
            raise InerdError(
                f"{source.name} is an adapter of rank {rank} and alpha {alpha}, which training continues. "
                "To change those, merge it first with `inerd merge`."
            )
    return replace(
        settings,
        epochs=settings.epochs or EPOCHS[command],
        batch_size=settings.batch_size or BATCH_SIZE,
        lora=lora,
        lora_rank=rank if lora else None,
        lora_alpha=alpha if lora else None,
    )


def default_learning_rate(network: Network, parameters: int, lora: bool, steps: int) -> float:
    if lora:
        return LORA_RATE[parameters > LORA_ABOVE_PARAMETERS]
    matrices = [each for each in network.lm.parameters() if len(whole_shape(each)) > 1]
    sizes = []
    for matrix in matrices[:: max(1, len(matrices) // 23)]:
        with gathered(matrix):
            sizes.append(float(matrix.detach()[:256].float().square().mean().sqrt()))
    # Large models need less, and forget more easily.
    rate = RATE_PER_WEIGHT_SIZE * statistics.median(sizes) * min(1, (1e9 / parameters) ** (1 / 3))
    rate *= min(1, max(0.5, SHORT_RUN_STEPS / steps))
    return float(f"{rate:.2g}")
