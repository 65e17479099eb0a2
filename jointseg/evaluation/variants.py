"""Scoring the variants of trained models on frames that they did not see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from jointseg.model import model_name
from jointseg.model.file import Trained
from jointseg.scoring.metrics import Tally
from jointseg.training.store import Entry, Store
from jointseg.workers import sharded


@dataclass(frozen=True)
class Variant:
    use_scan: bool
    use_graph: bool


PAPER_VARIANTS = {
    "2d": Variant(use_scan=False, use_graph=False),
    "2d+graph": Variant(use_scan=False, use_graph=True),
    "2d+3d": Variant(use_scan=True, use_graph=False),
    "2d+3d+graph": Variant(use_scan=True, use_graph=True),
}
WHOLE_MODEL = {"model": Variant(use_scan=True, use_graph=True)}


@dataclass(frozen=True)
class Outcome:
    """How one frame fared."""

    entry: Entry
    fold: int
    trained: Trained
    tallies: dict[str, dict[str, Tally]]  # by variant, then by pixels, points or points_out_of_view


@torch.no_grad()
def label_nodes(store: Store, entry: Entry, trained: Trained, variant: Variant) -> tuple[Tensor, Tensor, bool]:
    """The (N,) label indices and confidences of a frame's nodes, and whether they used its scan."""
    graph = store.cache.graph(entry.graph_key)
    if not (variant.use_scan and model_name(graph) in trained.models):
        graph = graph.without_scan()
    model = trained.models[model_name(graph)]
    graph = graph.to(model.sharpness.device)
    return *model.decide(graph, model(graph, variant.use_graph), variant.use_graph), graph.has_scan


def score_frames(
    store: Store, entries: Sequence[Entry], trained: Trained, variants: dict[str, Variant], fold: int = 0
) -> list[Outcome]:
    """Each frame is scored by exactly one process."""

    def score(share: Sequence[Entry]) -> Iterator[dict[str, dict[str, Tally]]]:
        for entry in share:
            targets = store.cache.targets(entry.targets_key)
            yield {
                name: targets.tallies(*label_nodes(store, entry, trained, each)[:2]) for name, each in variants.items()
            }

    return [Outcome(entry, fold, trained, own) for entry, own in zip(entries, sharded(score, entries), strict=True)]
