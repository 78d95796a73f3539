"""Trains GPT-style models under PyTorch's own allocator, its expandable segments, and Brim's.

Every run is a fresh process with the same seeds and deterministic kernels, so the losses must be
the same bit for bit. The allocators take turns.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
import torch._dynamo  # optimizers import it, and would otherwise do so once in each process
from torch import nn

import brim.allocator

ALLOCATORS = ["default", "expandable", "brim"]
VOCABULARY, CONTEXT = 50304, 1024


class Workload(NamedTuple):
    name: str
    layers: int
    width: int
    batch: int
    steps: int
    varies: bool


WORKLOADS = [
    Workload("GPT-2 small, varying lengths", 12, 768, 16, 60, True),
    Workload("GPT-2 small, fixed length", 12, 768, 16, 20, False),
    Workload("4 layers of 256, varying lengths", 4, 256, 4, 150, True),
]


class Result(NamedTuple):
    losses: list[float]
    seconds: float
    reserved: int
    live: int


class Model(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, width), nn.Embedding(CONTEXT, width)
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=0.02)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, width // 64, 4 * width, activation="gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        length = ids.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, ids.device)
        x = self.tokens(ids) + self.places.weight[:length]
        for block in self.blocks:
            x = block(x, mask, is_causal=True)
        return nn.functional.linear(self.norm(x), self.tokens.weight)


def batches(workload: Workload) -> list[torch.Tensor]:
    """Documents have log-normal lengths. A batch is padded to its longest, in multiples of 8."""
    random = np.random.default_rng(0)
    longest = random.lognormal(5.3, 0.6, (workload.steps, workload.batch)).max(axis=1)
    lengths = np.minimum(np.ceil(longest / 8) * 8, CONTEXT) if workload.varies else CONTEXT
    return [
        torch.from_numpy(random.zipf(1.2, (workload.batch, int(length) + 1)) % VOCABULARY)
        for length in np.broadcast_to(lengths, workload.steps)
    ]


def train(workload: Workload, allocator: str, device: str) -> Result:
    def reserved_and_live() -> tuple[int, int]:
        if allocator == "brim":
            pool = brim.statistics(device)
            return pool["peak_reserved"], pool["peak_live"]
        return torch.cuda.max_memory_reserved(), torch.cuda.max_memory_allocated()

    torch.manual_seed(0)
    with torch.device(device):
        model = Model(workload.layers, workload.width)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    losses, start = [], 0.0
    for ids in [batch.to(device) for batch in batches(workload)]:
        with torch.autocast(device, torch.bfloat16):
            logits = model(ids[:, :-1])
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        start = start or time.perf_counter()  # the first step loads libraries
    return Result(losses, time.perf_counter() - start, *reserved_and_live())


def run(allocator: str, workload: Workload) -> Result:
    if allocator == "brim":
        brim.allocator.install("torch")
    else:
        torch._C._accelerator_setAllocatorSettings(
            f"expandable_segments:{allocator == 'expandable'}"
        )
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return train(workload, allocator, "cuda")


def in_new_process(allocator: str, workload: Workload) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(run, allocator, workload).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=ALLOCATORS)
    parser.add_argument("--workloads", nargs="+", type=int, choices=[0, 1, 2], default=[0, 1, 2])
    options = parser.parse_args()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # which deterministic kernels need

    same = True
    for workload in (WORKLOADS[number] for number in options.workloads):
        results: dict[str, list[Result]] = {name: [] for name in options.allocators}
        for name in options.allocators * options.rounds:
            results[name].append(in_new_process(name, workload))
        losses = results[options.allocators[0]][0].losses
        print(f"{workload.name}: loss {losses[0]:.4f} to {losses[-1]:.4f} in {len(losses)} steps")
        for name, runs in results.items():
            agree = all(each.losses == losses for each in runs)
            same &= agree
            times = " ".join(f"{each.seconds / (len(losses) - 1) * 1e3:.2f}" for each in runs)
            print(
                f"  {name:10} reserved {max(each.reserved for each in runs) >> 20:6} MiB, live "
                f"{runs[0].live >> 20:6} MiB, {'same' if agree else 'OTHER'} losses, "
                f"ms a step: {times}",
                flush=True,
            )
    raise SystemExit(not same)


if __name__ == "__main__":
    main()
