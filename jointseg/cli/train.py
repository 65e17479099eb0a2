"""`jointseg train`."""

from pathlib import Path

import torch

from jointseg.cli.experiment import Experiment, warn
from jointseg.errors import InputError
from jointseg.evaluation.table import print_scores
from jointseg.extraction import Extractor
from jointseg.io.images import write_image
from jointseg.model.file import write_model
from jointseg.scoring.folds import class_warnings
from jointseg.training.monitor import Monitor, example_picture, inner_scores
from jointseg.training.tuning import MAX_FRAMES
from jointseg.workers import is_first


def main(arguments: list[str]) -> None:
    experiment = Experiment("train", arguments)
    data, out, resume = experiment.data, experiment.out, experiment.config["ckpt_path"]
    if experiment.config["weights"]:
        raise InputError("--weights is for evaluate and predict; to go on training, give --ckpt_path")
    classes = data.open()
    with experiment.launched() as device:
        data.extract(Extractor(experiment.settings.features, device), classes)
        shares = torch.stack([entry.class_shares for entry in data.store.entries])
        warn(class_warnings(shares, data.folds, classes) + data.store.warnings)
        module = experiment.fit(range(len(shares)), "last", Path(resume) if resume else None, Monitor())
        if is_first():
            write_model(out / "model.safetensors", module.trained)
        found = inner_scores(module, MAX_FRAMES)
        if is_first():
            write_image(out / "example.png", example_picture(module))
            print(
                "\nScores on the training frames, by held-out classifiers. `jointseg evaluate` gives independent ones."
            )
            print_scores({"model": found})
            print(f"Model:   {out / 'model.safetensors'}\nPicture: {out / 'example.png'}")
