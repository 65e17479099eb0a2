"""What edges cost."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from jointseg.features.edges import CONTRAST
from jointseg.graph import Graph
from jointseg.model.whitening import Whitening

EDGE_HIDDEN = 16


class Pairs(NamedTuple):
    edges: Tensor  # (2, E)
    weights: Tensor  # (E,) or (E, M)
    compatibility: Tensor | None  # (M, K, K); None is Potts


class ContrastPairwise(nn.Module):
    """The paper's term: Potts between adjacent regions, weaker the more their RGB differs, times one constant."""

    smoothness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("smoothness", torch.zeros(()))

    def forward(self, graph: Graph) -> Pairs:
        part = graph.edges["regions"]
        return Pairs(part.index, self.smoothness * part.features[:, CONTRAST], None)


class EdgeWeights(nn.Module):
    """(E, F) features -> (E, M) positive weights."""

    def __init__(self, width: int, terms: int) -> None:
        super().__init__()
        self.whitening = Whitening(width)
        self.first = nn.Linear(width, EDGE_HIDDEN)
        self.second = nn.Linear(EDGE_HIDDEN, terms)
        with torch.no_grad():  # start as a mild Potts model
            self.second.weight.mul_(0.3)
            self.second.bias.fill_(-0.7)

    def forward(self, features: Tensor) -> Tensor:
        hidden = nn.functional.linear(features, *self.whitening.folded_into(self.first.weight, self.first.bias)).relu_()
        return nn.functional.softplus(self.second(hidden))


class LearnedPairwise(nn.Module):
    """Each edge mixes M learned compatibility matrices, with weights that follow from its features."""

    def __init__(self, widths: dict[str, int], terms: int, labels: int) -> None:
        super().__init__()
        self.weights = nn.ModuleDict({kind: EdgeWeights(width, terms) for kind, width in widths.items()})
        self.departure = nn.Parameter(torch.zeros(terms, labels, labels))  # from Potts, which weight decay returns to

    def forward(self, graph: Graph) -> Pairs:
        terms, labels, _ = self.departure.shape
        return Pairs(
            torch.cat([graph.edges[kind].index for kind in self.weights], 1),
            torch.cat([weights(graph.edges[kind].features) for kind, weights in self.weights.items()]),
            self.departure - torch.eye(labels, device=self.departure.device) / terms,
        )
