"""Prints the table of docs/memory.md: `python benchmarks/memory_plan.py`. It is calculated, and needs no GPU."""

import torch
from measuring import table_head, table_row
from subjects import SHAPES
from transformers import LlamaConfig, LlamaForCausalLM

from inerd_train.training.memory import GIB, Hardware, MemoryPlan, Workload, best_memory_plan

GPUS = (1, 2, 4, 8, 16, 32, 64)
GPUS_PER_NODE, NODE_RAM = 4, 512 * GIB
TOKENS_PER_GPU = 3200
FLOPS = 0.5 * 312e12
# Bytes a second through a ring: NVLink within a node, two 200 Gbit/s links between nodes, and PCIe to the host.
NVLINK, NETWORK, PCIE = 200e9, 50e9, 20e9


def communication_over_compute(work: Workload, plan: MemoryPlan, gpus: int) -> float:
    passes = -(-TOKENS_PER_GPU // plan.tokens)
    weights, gradients = work.parameters * work.itemsize, work.trainable * work.itemsize
    # Each pass scatters gradients. ZeRO-2 then gathers the new weights once, and ZeRO-3 all weights twice a pass.
    volume = passes * gradients + (gradients if plan.deepspeed == "zero2" else 2 * passes * weights)
    seconds = volume * (gpus - 1) / gpus / (NVLINK if gpus <= GPUS_PER_NODE else NETWORK)
    if plan.host_bytes:
        seconds += 3 * gradients / gpus / PCIE  # Float32 gradients go down, and bf16 weights come back.
    per_token = (4 if work.trainable < work.parameters else 6) + 2 * plan.checkpointing
    return seconds / (per_token * work.parameters * TOKENS_PER_GPU / FLOPS)


def main() -> None:
    table_head("Model", "A100", *(f"{gpus} GPU{'s' * (gpus > 1)}" for gpus in GPUS))
    for shape in ("7b", "13b"):
        hidden, intermediate, layers, heads = SHAPES[shape]
        config = LlamaConfig(
            hidden_size=hidden, intermediate_size=intermediate, num_hidden_layers=layers, num_attention_heads=heads
        )
        with torch.device("meta"):
            skeleton = LlamaForCausalLM(config)
        for lora_rank in (16, 0):
            work = Workload.of(skeleton, lora_rank, 2, False)
            for size in (40, 80):
                cells = []
                for gpus in GPUS:
                    plan = best_memory_plan(work, Hardware(gpus, size * GIB, NODE_RAM // min(gpus, GPUS_PER_NODE)))
                    cells.append(
                        f"{plan.deepspeed}{' + recompute' * plan.checkpointing}<br>{plan.tokens} tokens<br>"
                        f"{plan.device_bytes() / GIB:.0f} GiB<br>"
                        f"{communication_over_compute(work, plan, gpus):.0%}"
                        if plan
                        else "does not fit"
                    )
                table_row(f"{shape.upper()}, {'LoRA' if lora_rank else 'full'}", f"{size} GB", *cells)


if __name__ == "__main__":
    main()
