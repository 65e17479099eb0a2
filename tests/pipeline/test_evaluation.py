import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, jaccard_score

from jointseg import Segmenter, open_dataset
from jointseg.cli import evaluate, run
from tests.pipeline.folders import QUICK


def metrics(root, out, *flags):
    run("evaluate", [f"--data.root={root}", f"--out={out}", *QUICK, *flags])
    return json.loads((out / "metrics.json").read_text())


def test_the_four_variants_are_scored_on_every_pixel_and_the_scan_helps(streets, tmp_path):
    variants = metrics(streets, tmp_path, "--preset=paper", "--trainer.max_epochs=2")["variants"]
    assert list(variants) == ["2d", "2d+graph", "2d+3d", "2d+3d+graph"]
    for variant in variants.values():
        assert np.sum(variant["pixels"]["confusion"]) == 6 * 96 * 256
        assert len(variant["pixels"]["folds"]) == 3
    assert variants["2d+3d"]["pixels"]["accuracy"] > variants["2d"]["pixels"]["accuracy"]
    assert len(variants["2d+3d+graph"]["smoothness"]) == 3
    assert "Worst frame" in (tmp_path / "report.html").read_text(encoding="utf-8")

    resumed = metrics(
        streets, tmp_path, "--preset=paper", "--trainer.max_epochs=2", f"--ckpt_path={tmp_path}/checkpoints"
    )
    assert resumed["variants"] == variants


def test_a_models_scores_equal_scikit_learns_on_its_predictions(runs, streets, tmp_path):
    weights = runs["fast"] / "model.safetensors"
    found = metrics(streets, tmp_path, f"--weights={weights}")["variants"]["model"]
    frames, segmenter = list(open_dataset(streets)), Segmenter.load(weights, "cpu")
    pairs = {"pixels": [], "points": [], "points_out_of_view": []}
    for frame, each in zip(frames, segmenter.predict(frames), strict=True):
        in_view = frame.camera.project(frame.cloud.xyz, frame.size).in_image
        pairs["pixels"].append(torch.stack([frame.labels, each.labels, each.confidence]).flatten(1))
        points = torch.stack([frame.point_labels, each.point_labels, each.point_confidence])
        pairs["points"].append(points[:, in_view])
        pairs["points_out_of_view"].append(points[:, ~in_view & frame.cloud.valid])
    for kind, parts in pairs.items():
        truth, predicted, confidence = torch.cat(parts, 1).numpy()
        assert found[kind]["confusion"] == confusion_matrix(truth, predicted, labels=segmenter.classes.ids).tolist()
        assert found[kind]["accuracy_with_void"] == pytest.approx(accuracy_score(truth, predicted))
        truth, predicted, confidence = (each[truth != 0] for each in (truth, predicted, confidence))
        options = {"labels": np.unique(truth), "average": "macro"}
        assert found[kind]["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
        assert found[kind]["mean_iou"] == pytest.approx(jaccard_score(truth, predicted, **options))
        assert found[kind]["mean_f1"] == pytest.approx(f1_score(truth, predicted, **options))
        excess = np.histogram(confidence, 15, (0, 1), weights=confidence.astype(float) - (truth == predicted))[0]
        assert found[kind]["calibration_error"] == pytest.approx(np.abs(excess).sum() / len(truth), abs=1e-3)


@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_nothing_fitted_sees_the_test_fold(own_streets, tmp_path, monkeypatch, preset):
    fitted = []

    class Enough(Exception):
        pass

    def first_fold(data, train):
        assert data.folds.fold[:2] == [0, 0]

        def record(fold, positions):
            fitted.append(torch.nn.ModuleDict(train(fold, positions).models).state_dict())
            raise Enough

        return cross_validate(data, record)

    cross_validate = evaluate.cross_validate
    monkeypatch.setattr(evaluate, "cross_validate", first_fold)
    for _ in range(2):
        with pytest.raises(Enough):
            metrics(own_streets, tmp_path, f"--preset={preset}")
        for folder in ("camera", "masks"):
            path = own_streets / folder / "000000.png"
            Image.open(path).rotate(180).save(path)
        np.save(own_streets / "lidar/000001.npy", np.load(own_streets / "lidar/000001.npy") * 1.3)
    assert all(torch.equal(fitted[0][key], fitted[1][key]) for key in fitted[0])


def test_void_can_be_learned_as_a_class(streets, tmp_path):
    found = metrics(streets, tmp_path, "--preset=paper", "--data.as_void=[sky]", "--model.void=learn")
    confusion = np.array(found["variants"]["2d+3d+graph"]["pixels"]["confusion"])
    assert "sky" not in found["classes"]
    assert confusion[-1, -1] > 0.7 * confusion[-1].sum()


def test_two_processes_train_and_count_every_frame_once(streets, tmp_path):
    def two(command, *flags):
        arguments = [command, f"--data.root={streets}", *flags, "--trainer.devices=2", "--trainer.accelerator=cpu"]
        subprocess.run([sys.executable, "-m", "jointseg", *arguments], check=True, timeout=300)

    weights = f"--weights={tmp_path / 'model.safetensors'}"
    two("train", f"--out={tmp_path}", f"--data.cache={tmp_path / 'cold'}", *QUICK)
    two("evaluate", weights, f"--out={tmp_path / 'two'}")
    shared = json.loads((tmp_path / "two/metrics.json").read_text())["variants"]["model"]
    alone = metrics(streets, tmp_path / "one", weights)["variants"]["model"]
    assert np.sum(shared["pixels"]["confusion"]) == 6 * 96 * 256 and shared["pixels"]["accuracy"] > 0.75
    assert {kind: shared[kind]["confusion"] for kind in shared} == {kind: alone[kind]["confusion"] for kind in alone}

    two("predict", weights, f"--out={tmp_path / 'labelled'}")
    assert len(list(tmp_path.glob("labelled/labels/*.png"))) == 6
