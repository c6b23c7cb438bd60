"""The memory that this job has."""

import os
import socket

import psutil
import torch

from inerd_train import ranks
from inerd_train.training.memory import Hardware


def measure_hardware() -> Hardware:
    """The smallest rank's, so that all ranks make the same plan."""
    neighbours = ranks.gather(socket.gethostname()).count(socket.gethostname())
    ram = psutil.virtual_memory().total
    if granted := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        ram = min(ram, granted * 2**20)
    host = ram // neighbours
    device = ranks.device()
    own = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else host
    return Hardware(ranks.world_size(), min(ranks.gather(own)), min(ranks.gather(host)), device.type == "cuda")
