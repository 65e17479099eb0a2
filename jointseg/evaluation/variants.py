"""Scoring the variants of trained models on frames that they did not see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jointseg.model import Trained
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


def score_frames(
    store: Store, entries: Sequence[Entry], trained: Trained, variants: dict[str, Variant], fold: int = 0
) -> list[Outcome]:
    """Each frame is scored by exactly one process."""

    def score(share: Sequence[Entry]) -> Iterator[dict[str, dict[str, Tally]]]:
        for entry in share:
            targets, frame = store.cache.targets(entry.targets_key), store.extracted(entry)
            found = {name: trained.label([frame], each.use_scan, each.use_graph)[0] for name, each in variants.items()}
            yield {name: targets.tallies(own.labels, own.confidence) for name, own in found.items()}

    return [Outcome(entry, fold, trained, own) for entry, own in zip(entries, sharded(score, entries), strict=True)]
