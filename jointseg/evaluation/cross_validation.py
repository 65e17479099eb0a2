"""Cross-validation of the paper's four variants."""

from collections.abc import Callable, Sequence

from jointseg.errors import InputError
from jointseg.evaluation.variants import PAPER_VARIANTS, Outcome, score_frames
from jointseg.model import Trained
from jointseg.training.data import Frames


def cross_validate(data: Frames, train: Callable[[int, Sequence[int]], Trained]) -> list[Outcome]:
    """Score every frame with models from `train(fold, positions)`, which is given the other folds' frames."""
    entries, folds = data.store.entries, data.folds.fold
    if data.folds.count < 2:
        raise InputError(f"{data.root}: cross-validation needs two folds; label more frames, or add folds to folds.csv")
    any_scan = any(entry.has_scan for entry in entries)
    variants = {name: each for name, each in PAPER_VARIANTS.items() if any_scan or not each.use_scan}
    outcomes = []
    for fold in range(data.folds.count):
        trained = train(fold, [position for position, own in enumerate(folds) if own != fold])
        tested = [entry for entry, own in zip(entries, folds, strict=True) if own == fold]
        outcomes += score_frames(data.store, tested, trained, variants, fold)
    return outcomes
