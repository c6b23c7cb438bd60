import pytest
from tiny import FAMILIES, save_tiny_model

from inerd_train.models.loading import load_skeleton
from inerd_train.models.source import fetch_model
from inerd_train.training.plan import Lora, default_learning_rate


@pytest.mark.parametrize("family", FAMILIES)
def test_the_learning_rate_follows_the_weights_and_halves_for_long_runs(family, tmp_path):
    source = fetch_model(save_tiny_model(tmp_path, family, initializer_range=0.1))
    rates = [default_learning_rate(source, load_skeleton(source), Lora(), n) for n in (10, 300, 400, 600, 10**5)]
    assert rates == pytest.approx([1.6e-4, 1.6e-4, 1.2e-4, 8e-5, 8e-5], rel=0.04)
