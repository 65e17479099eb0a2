"""Scores, from counts of the pixels or points that each node labels."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from jointseg.pooling import pool

CONFIDENCE_BINS = 15


@dataclass(frozen=True)
class Tally:
    """All that the scores need. Tallies add up over frames, folds and processes."""

    confusion: Tensor  # (K + 1, K + 1) truth in rows, void last
    overconfidence: Tensor  # (CONFIDENCE_BINS,) summed confidence less the number right, void left out

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.confusion + other.confusion, self.overconfidence + other.overconfidence)

    @property
    def support(self) -> int:
        return int(self.confusion[:-1].sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.diagonal()[:-1].sum()) / max(self.support, 1)


def tally(counts: Tensor, labels: Tensor, confidence: Tensor) -> Tally:
    """Count a prediction.

    Args:
        counts: (N, K + 1) how many of each node's pixels or points truly have each class, void last.
        labels: (N,) the class index predicted for each node.
        confidence: (N,) from 0 to 1.
    """
    counts = counts.double()
    size = counts.shape[1]
    right = counts.gather(1, labels[:, None]) * (labels < size - 1)[:, None]
    excess = counts[:, :-1].sum(1, keepdim=True) * confidence[:, None] - right
    bins = (confidence * CONFIDENCE_BINS).long().clamp(max=CONFIDENCE_BINS - 1)
    return Tally(
        pool(counts, labels, size, "sum").T.long().cpu(), pool(excess, bins, CONFIDENCE_BINS, "sum")[:, 0].cpu()
    )


def add_up(tallies: Iterable[Mapping[str, Tally]]) -> dict[str, Tally]:
    """Sum tallies by their keys, leaving out those with nothing to score."""
    totals: dict[str, Tally] = {}
    for each in tallies:
        for key, own in each.items():
            totals[key] = totals[key] + own if key in totals else own
    return {key: total for key, total in totals.items() if total.support}


def scores(total: Tally, names: list[str]) -> dict[str, Any]:
    """Void pixels count only in `accuracy_with_void`, and the means cover the classes that have ground truth."""
    scored = total.confusion[:-1]
    per_class: dict[str, dict[str, Any]] = {}
    for name, right, true, predicted in zip(
        names, scored.diagonal().tolist(), scored.sum(1).tolist(), scored.sum(0)[:-1].tolist(), strict=True
    ):
        per_class[name] = {
            "iou": right / (true + predicted - right) if true else None,
            "f1": 2 * right / (true + predicted) if true else None,
            "support": true,
        }
    present = [entry for entry in per_class.values() if entry["support"]]
    return {
        "accuracy": total.accuracy,
        "accuracy_with_void": int(total.confusion.trace()) / int(total.confusion.sum()),
        "mean_iou": statistics.fmean(entry["iou"] for entry in present),
        "mean_f1": statistics.fmean(entry["f1"] for entry in present),
        "calibration_error": float(total.overconfidence.abs().sum()) / total.support,
        "support": total.support,
        "per_class": per_class,
        "confusion": total.confusion.tolist(),
    }


def spread(folds: Mapping[str, Tally], names: list[str]) -> dict[str, Any]:
    """Each fold's scores, and their standard deviations where there are several folds."""
    each = {fold: scores(total, names) for fold, total in folds.items() if total.support}
    keys = ("accuracy", "mean_iou")
    rows = [{"fold": fold, **{key: found[key] for key in keys}} for fold, found in each.items()]
    if len(rows) < 2:
        return {"folds": [], **{f"{key}_std": None for key in keys}}
    return {"folds": rows, **{f"{key}_std": statistics.stdev(row[key] for row in rows) for key in keys}}
