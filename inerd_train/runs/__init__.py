"""The record of a run: its folder, identity, predictions and scores, and their mirror in W&B."""
