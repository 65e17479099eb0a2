"""`jointseg train`."""

from pathlib import Path

from jointseg.cli.experiment import Experiment
from jointseg.errors import InputError
from jointseg.evaluation.table import print_scores
from jointseg.io.images import write_image
from jointseg.model.file import write_model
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
        experiment.extract(classes, device)
        module = experiment.fit(range(len(data.store.entries)), "last", Path(resume) if resume else None, Monitor())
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
