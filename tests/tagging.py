"""Saved models for the tagging tests. Their weights are random, so they find entities everywhere."""

from tiny import tiny_network

from inerd_train.models.record import ModelRecord
from inerd_train.models.saving import collect_weights, save_model

TYPES = {"PER": "person", "ORG": "organisation", "LOC": "location"}


def save_tagging_model(folder, **record):
    network, vocabulary = tiny_network()
    record = ModelRecord(**{"origin": "tiny", "types": TYPES, "stages": ["finetune"]} | record)
    save_model(network, collect_weights(network), vocabulary, record, folder)
    return folder
