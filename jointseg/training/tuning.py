"""The constants that are chosen by cross-validation inside the training frames: smoothness and confidence."""

from collections.abc import Iterator, Sequence
from itertools import product

import torch
from torch import Tensor

from jointseg.model.network import Sight, decide, sight
from jointseg.model.pairwise import ContrastPairwise
from jointseg.training.learner import Learner
from jointseg.workers import sharded

MAX_FRAMES = 64  # plenty for a handful of constants
CALIBRATION_NODES = 12_000


@torch.no_grad()
def tune(learner: Learner) -> None:
    positions = learner.spread_positions(MAX_FRAMES)
    if isinstance(learner.model.pairwise, ContrastPairwise):
        _choose_smoothness(learner, learner.model.pairwise, positions)
    _calibrate(learner, positions)


def _choose_smoothness(learner: Learner, pairwise: ContrastPairwise, positions: list[int]) -> None:
    """The candidate that labels the most held-out pixels right; the smallest, in a tie."""
    candidates = sorted(learner.settings.crf.smoothness)

    def right(share: Sequence[int]) -> Iterator[list[float]]:
        for position in share:
            graph, targets, fold = learner.example(position, learner.device)
            logits, found = learner.held_out_logits(graph, fold), []
            for candidate in candidates:
                pairwise.smoothness.fill_(candidate)
                labels = learner.model.infer(graph, logits, use_graph=candidate != 0).argmax(1, keepdim=True)
                found.append(float(targets.gather(1, labels).sum()))
            yield found

    pairwise.smoothness.fill_(candidates[int(torch.tensor(sharded(right, positions)).sum(0).argmax())])


def _calibrate(learner: Learner, positions: list[int]) -> None:
    """Scale the log marginals so that, on held-out frames, mean confidence equals accuracy."""

    def marginals(share: Sequence[int]) -> Iterator[dict[tuple[int, int], tuple[Tensor, Tensor]]]:
        for position in share:
            graph, targets, fold = learner.example(position, learner.device)
            logits, kinds = learner.held_out_logits(graph, fold), sight(graph)
            trials = [(graph, logits, {kind: kinds == kind for kind in (Sight.REGION, Sight.SEEN_VOXEL)})]
            if "voxels" in logits:
                # Image masks label no unseen voxel. Seen ones stand in for them, with the image taken away.
                blind = graph.without_image()
                scored = {Sight.UNSEEN_VOXEL: kinds != Sight.REGION}
                trials.append((blind, {kind: logits[kind] for kind in blind.nodes}, scored))
            found = {}
            for (own_graph, own_logits, scored), use_graph in product(trials, (False, True)):
                log_marginals = learner.model.infer(own_graph, own_logits, use_graph)
                for kind, chosen in scored.items():
                    weights = targets.sum(1) * chosen
                    rows = _evenly_by_weight(weights, CALIBRATION_NODES // len(positions) + 1)
                    own = targets[rows] / targets[rows].sum(1, keepdim=True).clamp(min=1e-12) * weights.sum()
                    found[int(use_graph), int(kind)] = log_marginals[rows].cpu(), own.cpu()
            yield found

    frames = sharded(marginals, positions)
    for key in frames[0]:
        log_marginals, targets = (torch.cat(column) for column in zip(*(frame[key] for frame in frames), strict=True))
        learner.model.sharpness[key] = matching_sharpness(log_marginals, targets)


def _evenly_by_weight(weights: Tensor, count: int) -> Tensor:
    """(count,) rows that each stand for the same share of the (N,) weights."""
    cumulative = weights.double().cumsum(0)
    marks = (torch.arange(count, device=weights.device) + 0.5) / count * cumulative[-1]
    return torch.searchsorted(cumulative, marks).clamp(max=len(weights) - 1)


def matching_sharpness(log_marginals: Tensor, targets: Tensor) -> float:
    """The factor on (N, L) log marginals at which confidence matches accuracy on (N, L) weighted targets."""
    weights, right = targets.sum(1), targets.gather(1, log_marginals.argmax(1, keepdim=True)).sum()
    low, high = 1 / 32, 8.0
    for _ in range(10):  # confidence rises with the factor, so bisect
        middle = (low * high) ** 0.5
        low, high = (low, middle) if decide(log_marginals, middle)[1] @ weights > right else (middle, high)
    return (low * high) ** 0.5
