"""Labelled nodes of the training frames, held in memory so that each step can draw from all the frames at once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from jointseg.graph import Graph

MAX_NODES = 100_000  # of each kind, so that memory does not grow with the dataset
MAX_EDGES = 30_000  # only their normalisation is fitted from these
RAREST_SHARE = 1e-4  # balancing treats rarer classes as this rare


@dataclass
class NodeSample:
    features: Tensor  # (N, C)
    targets: Tensor  # (N, L) each row sums to 1
    cumulative: Tensor  # (N,) running sum of the rows' weights, ending at 1
    inner_fold: Tensor  # (N,)
    class_weights: Tensor  # (L,) such that an average frame's weighted targets sum to 1
    prior: Tensor  # (L,) shares of the classes, once weighted

    def draw(self, count: int) -> Tensor:
        """(count,) rows, each as likely as its weight."""
        draws = torch.rand(count, dtype=torch.float64).to(self.cumulative.device)
        return torch.searchsorted(self.cumulative, draws).clamp(max=len(self.cumulative) - 1)

    def to(self, device: torch.device) -> "NodeSample":
        return NodeSample(*(value.to(device) for value in vars(self).values()))


def sample_frames(
    frames: Iterable[tuple[Graph, Tensor, int]], count: int, balance: float
) -> tuple[dict[str, NodeSample], dict[str, Tensor]]:
    """Sample nodes that have labels, and (E, F) edge features, of each kind.

    Args:
        frames: `count` graphs, each with its (N, L) targets and its inner fold.
    """
    generator = torch.Generator().manual_seed(0)  # every process must fit the same normalisation
    nodes, edges = defaultdict(list), defaultdict(list)
    for graph, targets, fold in frames:
        for kind, part in graph.nodes.items():
            own = targets[part.index]
            labelled = own.sum(1).nonzero()[:, 0]
            rows = labelled[torch.randperm(len(labelled), generator=generator)[: MAX_NODES // count + 1]]
            stands_for = len(labelled) / max(len(rows), 1)
            nodes[kind].append((graph.features(kind).rows(rows), own[rows] * stands_for, torch.full_like(rows, fold)))
        for kind, part in graph.edges.items():
            rows = torch.randperm(len(part.features), generator=generator)[: MAX_EDGES // count + 1]
            edges[kind].append(part.features[rows])

    samples = {}
    for kind in list(nodes):
        features, targets, folds = (torch.cat(column) for column in zip(*nodes.pop(kind), strict=True))
        totals = targets.sum(0)
        class_weights = (totals / totals.sum().clamp(min=1e-12)).clamp(min=RAREST_SHARE) ** -balance
        class_weights *= count / (class_weights @ totals).clamp(min=1e-12)
        targets = targets * class_weights
        weights = targets.sum(1)
        cumulative = weights.double().cumsum(0) / count
        prior = targets.sum(0) / count
        samples[kind] = NodeSample(features, targets / weights[:, None], cumulative, folds, class_weights, prior)
    return samples, {kind: torch.cat(parts) for kind, parts in edges.items()}
