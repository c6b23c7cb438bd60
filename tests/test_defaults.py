import pytest
from tiny import tiny_network

from inerd_train.training.defaults import default_learning_rate


def test_the_learning_rate_follows_the_weights_and_halves_for_long_runs():
    network, _ = tiny_network(initializer_range=0.1)
    rates = [default_learning_rate(network, 10**5, False, steps) for steps in (10, 300, 400, 600, 10**5)]
    assert rates == pytest.approx([1.6e-4, 1.6e-4, 1.2e-4, 8e-5, 8e-5], rel=0.03)
