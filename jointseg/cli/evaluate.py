"""`jointseg evaluate`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from jointseg.classes import Classes
from jointseg.cli.experiment import Experiment, warn
from jointseg.errors import InputError
from jointseg.evaluation.cross_validation import cross_validate
from jointseg.evaluation.report import write_report
from jointseg.evaluation.summary import choose_examples, summarise
from jointseg.evaluation.table import print_scores
from jointseg.evaluation.variants import WHOLE_MODEL, Outcome, score_frames
from jointseg.geometry.plausibility import require_intensity
from jointseg.io.atomic import atomic_path
from jointseg.model import Trained
from jointseg.segmenter import Segmenter
from jointseg.workers import is_first


def main(arguments: list[str]) -> None:
    experiment = Experiment("evaluate", arguments)
    data, out, weights = experiment.data, experiment.out, experiment.config["weights"]
    classes = data.open(with_folds=not weights)
    with experiment.launched() as device:
        outcomes, warnings = (_score_model if weights else _cross_validate)(experiment, classes, device)
        if not is_first():
            return
        classes = data.store.classes
        metrics = {
            "dataset": data.root or "synthetic streets",
            "preset": weights or experiment.config["preset"],
            "frames": len(outcomes),
            "classes": classes.names,
            "warnings": warnings,
            "settings": asdict(outcomes[0].trained.settings),
            "variants": summarise(outcomes, classes.names),
        }
        write_report(out / "report.html", metrics, choose_examples(outcomes, data.store), classes)
    with atomic_path(out / "metrics.json") as partial:
        partial.write_text(json.dumps(metrics, indent=1))
    print_scores(metrics["variants"])
    print(f"Report:  {out / 'report.html'}\nMetrics: {out / 'metrics.json'}")


def _cross_validate(experiment: Experiment, classes: Classes, device: torch.device) -> tuple[list[Outcome], list[str]]:
    data, resume = experiment.data, experiment.config["ckpt_path"]
    # Each fold has a checkpoint of its own, so any one of them, or their folder, resumes all.
    folder = None if resume is None else Path(resume) if Path(resume).is_dir() else Path(resume).parent
    if folder is not None and not any(folder.glob("fold_*.ckpt")):
        raise InputError(f"{resume}: there are no checkpoints of folds here; give an evaluation's OUT/checkpoints")
    warnings = experiment.extract(classes, device)

    def train(fold: int, positions: Sequence[int]) -> Trained:
        if is_first():
            print(f"Fold {fold + 1} of {data.folds.count}", flush=True)
        checkpoint = next(folder.glob(f"fold_{fold}.ckpt"), None) if folder else None
        return experiment.fit(positions, f"fold_{fold}", checkpoint).trained

    return cross_validate(data, train), warnings


def _score_model(experiment: Experiment, classes: Classes, device: torch.device) -> tuple[list[Outcome], list[str]]:
    data, weights = experiment.data, experiment.config["weights"]
    segmenter = Segmenter.load(weights, device, experiment.config["backbone"])
    ids = {member.name: set(member.ids) for member in classes.members}
    for member in segmenter.classes.members:
        if ids.get(member.name) != set(member.ids):
            raise InputError(
                f"{weights}: the model's class {member.name!r} has the id {member.ids[0]}, but the dataset's classes "
                "do not agree; score it on a dataset with the same class names and ids"
            )
    data.extract(segmenter.extract, segmenter.classes)
    for entry in data.store.entries:
        if entry.has_scan:
            require_intensity(entry.intensity_level, segmenter.trained.intensity_level, entry.scan_source)
    warnings = data.store.warnings
    if unknown := sorted(set(ids) - set(segmenter.classes.names)):
        warnings.append(f"the model does not know these classes, which are scored as void: {', '.join(unknown)}")
    warn(warnings)
    return score_frames(data.store, data.store.entries, segmenter.trained, WHOLE_MODEL), warnings
