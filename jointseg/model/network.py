"""The model of one kind of frame: with a scan, or without."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn

from jointseg import crf
from jointseg.graph import Graph
from jointseg.model.pairwise import ContrastPairwise, LearnedPairwise
from jointseg.model.unary import Refinement, Unary
from jointseg.settings import Settings


class Sight(IntEnum):
    """What a node's label rests on, and so how far its marginals can be trusted."""

    REGION = 0
    SEEN_VOXEL = 1
    UNSEEN_VOXEL = 2


def sight(graph: Graph) -> Tensor:
    """(N,) the Sight of each node."""
    regions = graph.nodes["regions"].index
    kinds = regions.new_full((graph.offsets[-1],), Sight.UNSEEN_VOXEL).index_fill_(0, regions, Sight.REGION)
    return kinds.index_fill_(0, graph.edges["cross"].index[1], Sight.SEEN_VOXEL) if "cross" in graph.edges else kinds


@dataclass(frozen=True)
class Shape:
    """The number of features of each kind of node and edge, and the number of labels."""

    nodes: dict[str, int]
    patches: dict[str, int]  # those that nodes take from a backbone, besides their own
    edges: dict[str, int]
    labels: int

    @classmethod
    def of(cls, graph: Graph, labels: int) -> "Shape":
        nodes, edges = (
            {kind: part.features.shape[1] for kind, part in parts.items()} for parts in (graph.nodes, graph.edges)
        )
        patches = {kind: graph.patches.shape[1] if part.taps else 0 for kind, part in graph.nodes.items()}
        return cls(nodes, patches, edges, labels)

    def unaries(self, hidden: int) -> nn.ModuleDict:
        """New ones, for each kind of node."""
        return nn.ModuleDict(
            {kind: Unary(width, self.patches[kind], hidden, self.labels) for kind, width in self.nodes.items()}
        )


class Model(nn.Module):
    sharpness: Tensor  # (2, 3) scales log marginals into honest confidence: without and with the graph, by Sight

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__()
        self.settings, self.shape = settings.crf, shape
        self.unaries: Any = shape.unaries(settings.unary.hidden)
        self.refinements = nn.ModuleDict()
        self.pairwise: ContrastPairwise | LearnedPairwise = ContrastPairwise()
        if settings.crf.pairwise == "learned":
            for kind, width in shape.nodes.items():
                # For regions, a second set of weights on a backbone's features loses accuracy.
                overfits = kind == "regions" and shape.patches[kind]
                self.refinements[kind] = Refinement(0 if overfits else width + shape.patches[kind], shape.labels)
            edges = {kind: width for kind, width in shape.edges.items() if kind != "cross" or settings.crf.cross_edges}
            self.pairwise = LearnedPairwise(edges, settings.crf.terms, shape.labels)
        self.register_buffer("sharpness", torch.ones(2, len(Sight)))

    def forward(self, graph: Graph, use_graph: bool = True) -> Tensor:
        """(N, K) log marginals."""
        return self.infer(graph, self.logits(graph), use_graph)

    def logits(self, graph: Graph, stand_ins: Mapping[str, Any] | None = None) -> dict[str, Tensor]:
        """(n, K) for each kind of node, optionally by other unaries than the model's own."""
        return {kind: unary(graph.features(kind)) for kind, unary in (stand_ins or self.unaries).items()}

    def energies(self, graph: Graph, logits: dict[str, Tensor], use_graph: bool = True) -> Tensor:
        """(N, K) unary energies, up to a constant for each node."""
        merged = logits["regions"].new_zeros(graph.offsets[-1], self.shape.labels)
        for kind, own in logits.items():
            if use_graph and kind in self.refinements:
                own = self.refinements[kind](own, graph.features(kind), self.unaries[kind].whitening)
            merged.index_add_(0, graph.nodes[kind].index, own.to(merged.dtype))
        return -merged

    def infer(self, graph: Graph, logits: dict[str, Tensor], use_graph: bool = True) -> Tensor:
        """(N, K) log marginals."""
        unary = self.energies(graph, logits, use_graph)
        if not use_graph:
            return (-unary).log_softmax(1)
        edges, weights, compatibility = self.pairwise(graph)
        problem = unary, edges, weights, self.settings.iterations
        if self.settings.inference == "mean_field":
            return crf.mean_field(*problem, compatibility=compatibility).log_marginals
        temperature = float(self.settings.inference == "sum_product")
        return crf.belief_propagation(*problem, temperature, compatibility=compatibility).log_marginals

    def decide(self, graph: Graph, log_marginals: Tensor, use_graph: bool = True) -> tuple[Tensor, Tensor]:
        """(N,) each node's most probable label, and (N,) the chance that it is right."""
        return decide(log_marginals, self.sharpness[int(use_graph)].index_select(0, sight(graph))[:, None])


def decide(log_marginals: Tensor, sharpness: Tensor | float) -> tuple[Tensor, Tensor]:
    """The (N,) best labels in (N, K) log marginals, and their (N,) probabilities after scaling by `sharpness`."""
    best, labels = log_marginals.max(1, keepdim=True)
    # The floor keeps exp out of denormal numbers, which are very slow.
    return labels[:, 0], 1 / ((log_marginals - best) * sharpness).clamp_(min=-30).exp_().sum(1)
