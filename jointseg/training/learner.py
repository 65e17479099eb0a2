"""One model in training, with the held-out classifiers that show its graph what real errors look like.

A classifier is over-confident on the frames that it was fitted to, and a CRF trained on top of it would learn to do
nothing. So each inner fold has classifiers of its own that never see it, and whatever comes after the classifiers is
fitted to their output on the frames that they did not see.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from jointseg.graph import Graph, batch
from jointseg.model import Model, Shape
from jointseg.model.pairwise import LearnedPairwise
from jointseg.model.unary import Unary
from jointseg.precision import fast_products
from jointseg.settings import Settings
from jointseg.training.data import Frames
from jointseg.training.sample import sample_frames

WHITENING_NODES = 20_000
EDGE_SHRINKAGE = 0.3

Example = tuple[Graph, Tensor, int]  # a frame's graph, its (N, L) training targets, and its inner fold


class Learner(nn.Module):
    def __init__(self, settings: Settings, data: Frames, with_scan: bool) -> None:
        super().__init__()
        self.settings, self.data, self.with_scan = settings, data, with_scan
        self.labels = len(data.store.classes) + (settings.void == "learn")
        self.positions = [index for index, entry in enumerate(data.training) if entry.has_scan or not with_scan]
        examples = (self.example(position) for position in self.positions)
        self.samples, edge_features = sample_frames(examples, len(self.positions), settings.balance)
        self.model = Model(settings, Shape.of(self.example(self.positions[0])[0], self.labels))

        self.scored_kinds = [kind for kind in ("regions", "voxels") if kind in self.samples]
        # Mean-field is over-confident. Were the loss not to allow for that, it would punish every strong edge.
        self.log_sharpness = nn.Parameter(torch.full((2,), -0.3))

        folds = sorted({data.inner_fold[position] for position in self.positions})
        self.held_out: Any = nn.ModuleDict(  # one frame cannot be held out
            {str(fold): self.model.shape.unaries(settings.unary.hidden) for fold in folds if len(folds) > 1}
        )
        for kind, sample in self.samples.items():
            for unary, rows in self._unaries(kind, sample.inner_fold):
                # Whitening fitted to a frame makes its labels harder to predict, so that too is held out.
                some = rows[:: len(rows) // WHITENING_NODES + 1]
                unary.whitening.fit(sample.features.index_select(0, some), settings.unary.shrinkage)
                unary.start_at(sample.prior)
        if isinstance(self.model.pairwise, LearnedPairwise):
            weights: Any = self.model.pairwise.weights
            for kind in weights:
                weights[kind].whitening.fit(edge_features[kind], EDGE_SHRINKAGE)

    @property
    def device(self) -> torch.device:
        return self.model.sharpness.device

    def _unaries(self, kind: str, folds: Tensor) -> Iterator[tuple[Unary, Tensor]]:
        """Each unary of a kind, and the rows that it may learn from, given the (n,) inner fold of each."""
        yield self.model.unaries[kind], torch.arange(len(folds), device=folds.device)
        for fold, unaries in self.held_out.items():
            yield unaries[kind], (folds != int(fold)).nonzero()[:, 0]

    def spread_positions(self, most: int) -> list[int]:
        """Up to `most` of its training frames, at even steps."""
        return self.positions[:: (len(self.positions) - 1) // most + 1]

    def example(self, position: int, device: torch.device | None = None) -> Example:
        """The training frame at `position`, as this model sees it."""
        graph, targets = self.data.store.load(self.data.training[position])
        graph = graph if self.with_scan else graph.without_scan()
        training = targets.training[: graph.offsets[-1], : self.labels]
        device = device or training.device
        return graph.to(device), training.to(device), self.data.inner_fold[position]

    @torch.no_grad()
    def held_out_logits(self, graph: Graph, fold: int) -> dict[str, Tensor]:
        return self.model.logits(graph, self.held_out[str(fold)] if self.held_out else None)

    def classifier_parameters(self, kind: str) -> Iterator[nn.Parameter]:
        for classifiers in (self.model.unaries, *self.held_out.values()):
            if kind in classifiers:
                yield from classifiers[kind].parameters()

    def graph_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.model.refinements.parameters()
        yield from self.model.pairwise.parameters()
        yield self.log_sharpness

    def class_parameters(self) -> Iterator[nn.Parameter]:
        """Those of the graph that belong to particular classes."""
        for name, parameter in self.model.named_parameters():
            if name == "pairwise.departure" or (name.startswith("refinements") and parameter.dim()):
                yield parameter

    def unary_loss(self) -> Tensor:
        """Cross-entropy of every classifier on a fresh draw of nodes, summed."""
        smoothing, total = self.settings.unary.label_smoothing, torch.zeros((), device=self.device)
        for kind, sample in self.samples.items():
            if not len(sample.features):
                continue
            sample = self.samples[kind] = sample.to(self.device)
            rows = sample.draw(self.settings.unary.nodes_per_step)
            targets = sample.targets.index_select(0, rows) * (1 - smoothing) + smoothing / self.labels
            # A linear layer on few features has too little work to gain from bfloat16.
            with fast_products(self.device) if self.settings.unary.hidden else nullcontext():
                for unary, own in self._unaries(kind, sample.inner_fold[rows]):
                    logits = unary.of_rows(sample.features.index_select(0, rows[own]))
                    total = total + _cross_entropy(logits, targets.index_select(0, own)) / max(len(own), 1)
        return total

    def graph_loss(self, positions: list[int]) -> Tensor:
        """Cross-entropy of the marginals of these frames, through unrolled inference."""
        known, total = set(self.positions), torch.zeros((), device=self.device)
        examples = [self.example(position, self.device) for position in positions if position in known]
        if not examples:
            return total
        each = [self.held_out_logits(own, fold) for own, _, fold in examples]
        logits = {kind: torch.cat([own[kind] for own in each]) for kind in each[0]}
        graph, targets = batch([graph for graph, _, _ in examples]), torch.cat([own for _, own, _ in examples])
        log_marginals = self.model.infer(graph, logits)
        for kind, log_sharpness in zip(self.scored_kinds, self.log_sharpness, strict=False):
            nodes = graph.nodes[kind].index
            weighted = targets.index_select(0, nodes) * self.samples[kind].class_weights.to(self.device)
            total = total + _cross_entropy(log_marginals.index_select(0, nodes) * log_sharpness.exp(), weighted)
        return total / len(examples)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Summed over (n, L) rows. Transposed, because softmax is several times faster along the long axis."""
    return -(logits.float().T.contiguous().log_softmax(0) * targets.T).sum()
