"""Energies for the CRF benchmarks: read from a file, or made up to resemble a street image's."""

import argparse
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import Delaunay, cKDTree

Energy = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # (N, K) unary, (2, E) edges, (E,) Potts weights

LABELS = 19


def planar_energy(seed: int, nodes: int = 2000, smoothness: float = 1.0) -> Energy:
    """Regions in raster order, with 3.35 edges each as superpixels have, and unaries whose errors come in patches."""
    random = np.random.default_rng(seed)
    centres = random.random((nodes, 2)) * [3.3, 1]
    centres = centres[centres[:, 1].argsort()]
    triangles = Delaunay(centres).simplices
    sides = np.concatenate([triangles[:, pair] for pair in ([0, 1], [1, 2], [0, 2])])
    # Superpixels are ragged, and some touch a neighbour's neighbour.
    extra = np.c_[np.arange(nodes), cKDTree(centres).query(centres, k=[7])[1]][random.random(nodes) < 0.62]
    edges = np.unique(np.sort(np.concatenate([sides, extra]), axis=1), axis=0).T

    def patches(size: int) -> np.ndarray:
        return cKDTree(centres[random.choice(nodes, nodes // size)]).query(centres)[1]

    frequency = 0.7 ** np.arange(LABELS)
    truth = random.choice(LABELS, nodes, p=frequency / frequency.sum())[patches(50)]
    logits = 3.5 * np.eye(LABELS)[truth] + 0.5 * np.log(frequency) + random.normal(size=(nodes, LABELS))
    logits += random.normal(size=(nodes, LABELS))[patches(8)]
    colours = 0.2 * random.random((LABELS, 3))[truth] + random.normal(scale=0.05, size=(nodes, 3))
    contrast = np.square(colours[edges[0]] - colours[edges[1]]).sum(axis=1)
    weights = smoothness * np.exp(-contrast / (2 * contrast.mean()))
    return -torch.tensor(logits).float().log_softmax(dim=1), torch.tensor(edges).long(), torch.tensor(weights).float()


def median_seconds(run: Callable[[], object], repeats: int) -> float:
    return statistics.median(timeit.repeat(run, number=1, repeat=repeats))


def add_problems_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--problems", type=Path, help="an .npz of unary_0, edges_0, weights_0, unary_1, ...")


def read_or_make(path: Path | None, count: int) -> list[Energy]:
    """Every energy in the file, or `count` seeded ones."""
    if path is None:
        return [planar_energy(seed) for seed in range(count)]
    with np.load(path) as arrays:

        def read(name: str, index: int) -> torch.Tensor:
            return torch.from_numpy(arrays[f"{name}_{index}"])

        indices = range(sum(name.startswith("unary_") for name in arrays))
        return [(read("unary", i).float(), read("edges", i).long(), read("weights", i).float()) for i in indices]
