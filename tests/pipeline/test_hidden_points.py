from random import Random

import torch

from jointseg import Segmenter
from jointseg.cli import run
from jointseg.datasets.synthetic import CLASSES, UPRIGHT_CYLINDER, Look, Rig, Scene, Solid, render
from tests.pipeline.folders import QUICK, drop_keys, write_dataset

IDS = {member.name: member.ids[0] for member in CLASSES.members}
RIG = Rig(size=(144, 384), beams=64, azimuth_steps=1440, scanner_height=2.6)


def pole_before_a_wall(seed):
    """The scanner, a metre above the camera, sees over the pole to a strip of wall that the camera cannot."""
    rng = Random(seed)
    road = Solid("road", (10, 0, -0.5), (30, 24, 1), Look((0.3, 0.3, 0.3)))
    wall = Solid("wall", (rng.uniform(12, 15), 0, 2.5), (0.3, 20, 5), Look((0.8, 0.75, 0.6)))
    place = rng.uniform(4.5, 6), rng.uniform(-1.5, 1.5), 1.1
    pole = Solid("pole", place, (0.4, 0.4, 2.2), Look((0.8, 0.1, 0.1)), UPRIGHT_CYLINDER)
    return render(Scene([road, wall, pole]), RIG, f"{seed:06d}", seed)


class Scenes(list):
    classes = CLASSES
    names = groups = tuple(f"{seed:06d}" for seed in range(4))


def test_wall_points_hidden_behind_a_pole_are_labelled_wall(tmp_path):
    root = write_dataset(Scenes(map(pole_before_a_wall, range(4))), tmp_path)
    drop_keys(root, "point_labels")  # image masks alone, in which those points lie on the pole
    run("train", [f"--data.root={root}", f"--out={tmp_path / 'out'}", *QUICK, "--trainer.max_epochs=2"])

    frame = pole_before_a_wall(9)
    prediction = Segmenter.load(tmp_path / "out/model.safetensors", "cpu").predict(frame)
    pixels, _, in_view = frame.camera.project(frame.cloud.xyz, frame.size)
    u, v = (pixels[in_view] + 0.5).long().T
    wall, behind_pole = frame.point_labels[in_view] == IDS["wall"], frame.labels[v, u] == IDS["pole"]
    labels, seen = prediction.point_labels[in_view], prediction.point_seen[in_view]

    assert (wall & behind_pole).sum() > 100
    assert (prediction.labels[v, u][wall & behind_pole] == IDS["pole"]).float().mean() > 0.7
    assert torch.all(labels[wall & behind_pole] == IDS["wall"])
    assert seen[wall & behind_pole].float().mean() < 0.2 < 0.98 < seen[~behind_pole].float().mean()
    assert (labels[frame.point_labels[in_view] == IDS["pole"]] == IDS["pole"]).float().mean() > 0.9
