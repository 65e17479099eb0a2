"""Time and peak memory against graph size, and of one training step on a batch of 32 frames. Linux only.

python -m benchmarks.crf_scaling [--solver NAME ...] [--frames COUNT ...]
"""

import argparse
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from benchmarks.crf_problems import LABELS, Energy, median_seconds, planar_energy
from jointseg.crf import Marginals, belief_propagation, mean_field, trws


def train(solver: Callable[..., Marginals], terms: int, *energy: torch.Tensor) -> None:
    """Five iterations forwards and backwards, with `terms` full matrices, or Potts for 0."""
    unary, edges, weights = energy
    compatibility = (1 - torch.eye(LABELS)).repeat(terms, 1, 1).requires_grad_() if terms else None
    weights = weights[:, None].repeat(1, terms) / terms if terms else weights.clone()
    result = solver(unary.clone().requires_grad_(), edges, weights.requires_grad_(), 5, compatibility=compatibility)
    result.log_marginals[:, 0].mean().backward()


SOLVERS: dict[str, Callable[..., object]] = {
    "mean-field": mean_field,
    "sum-product": belief_propagation,
    "max-product": partial(belief_propagation, temperature=0.0),
    "trws": partial(trws, tolerance=0.0, iterations=10),
    "train-mean-field": partial(train, mean_field, 3),
    "train-potts-bp": partial(train, belief_propagation, 0),
    "train-matrix-bp": partial(train, belief_propagation, 1),
}


def repeated(energy: Energy, frames: int) -> Energy:
    unary, edges, weights = energy
    edges = torch.cat([edges + frame * len(unary) for frame in range(frames)], dim=1)
    return unary.repeat(frames, 1), edges, weights.repeat(frames)


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(name: str, frames: int) -> str:
    frame = planar_energy(0)
    SOLVERS[name](*planar_energy(0, nodes=100))  # loads the kernels
    energy = repeated(frame, frames)
    before = megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    seconds = median_seconds(lambda: SOLVERS[name](*energy), repeats=max(1, 32 // frames))
    peak, edges = megabytes("VmHWM"), len(energy[2])
    return f"{name:17}{edges:10,} edges {1e3 * seconds:9.1f} ms {peak - before:6.0f} MB added, {peak:.0f} MB in all"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", nargs="+", choices=SOLVERS, default=list(SOLVERS)[:5])
    parser.add_argument("--frames", nargs="+", type=int, default=[1, 15, 151], help="2,000-node graphs in one call")
    arguments = parser.parse_args()
    # A process for each figure, so that none inherits memory that another has freed.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.crf_problems", "jointseg.crf"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in arguments.solver:
            for frames in arguments.frames:
                print(pool.submit(measure, name, frames).result(), flush=True)


if __name__ == "__main__":
    main()
