"""Training, evaluating and checking. `commands` starts each, and `trainer.run_training` is a run from end to end."""
