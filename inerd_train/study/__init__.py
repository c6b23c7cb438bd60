"""Recipes, and the runs that they plan: estimated, queued on Slurm or run on this machine."""
