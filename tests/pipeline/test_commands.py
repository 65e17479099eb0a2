import json

import laspy
import numpy as np
import pytest
import torch
from PIL import Image

from jointseg import open_dataset
from jointseg.cli import run
from jointseg.io import read_points
from tests.pipeline.folders import QUICK, drop_keys


def predict(runs, root, out, *flags):
    weights = runs["fast"] / "model.safetensors"
    run("predict", [f"--weights={weights}", f"--data.root={root}", f"--out={out}", "--trainer.accelerator=cpu", *flags])


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_predict_writes_what_the_segmenter_gives_for_frames_without_labels(runs, fast, own_streets, tmp_path):
    drop_keys(own_streets, "labels", "point_labels")
    out = tmp_path / "out"
    predict(runs, own_streets, out, "--point_format", "label", "ply", "laz", "--confidence")
    frame = open_dataset(own_streets, labels=False)[4]
    expected, valid = fast.predict(frame), frame.cloud.valid
    mask = Image.open(out / "labels/000004.png")
    assert mask.mode == "P" and np.array_equal(mask, expected.labels)
    assert np.array_equal(np.fromfile(out / "points/000004.label", "<u4"), expected.point_labels)
    assert torch.equal(read_points(out / "points/000004.ply").xyz[valid], frame.cloud.xyz[valid])
    assert len(laspy.read(out / "points/000004.laz").points) == len(valid)
    assert np.allclose(np.array(Image.open(out / "confidence/000004.png")) / 255, expected.confidence, atol=0.003)
    assert np.allclose(np.load(out / "confidence/000004.npy"), expected.point_confidence, atol=1e-4)


def test_a_missing_scan_is_reported_and_the_image_still_labelled(runs, own_streets, tmp_path, capsys):
    (own_streets / "lidar/000002.npy").unlink()
    predict(runs, own_streets, tmp_path / "out")
    assert "from the image alone" in capsys.readouterr().err
    assert json.loads((tmp_path / "out/prediction.json").read_text())["from_image_alone"] == ["000002"]
    assert (tmp_path / "out/labels/000002.png").exists() and not (tmp_path / "out/points/000002.label").exists()


def test_a_failed_prediction_leaves_the_earlier_one_as_it_was(runs, own_streets, tmp_path):
    predict(runs, own_streets, tmp_path / "out")
    before = files(tmp_path / "out")
    Image.new("RGB", (256, 96)).save(own_streets / "camera/000000.png")
    (own_streets / "camera/000005.png").write_bytes(b"not an image")
    with pytest.raises(SystemExit, match=r"000005\.png"):
        predict(runs, own_streets, tmp_path / "out")
    assert files(tmp_path / "out") == before


def test_predict_never_overwrites_a_users_labels(runs, streets, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/000000.png").write_bytes(b"weeks of work")
    with pytest.raises(SystemExit, match="choose another --out"):
        predict(runs, streets, tmp_path)
    assert (tmp_path / "labels/000000.png").read_bytes() == b"weeks of work"


def test_predicting_again_replaces_predictions_but_not_corrections(runs, streets, tmp_path):
    predict(runs, streets, tmp_path, "--confidence")
    predict(runs, streets, tmp_path)
    assert not list(tmp_path.glob("confidence/*"))
    (tmp_path / "labels/000001.png").write_bytes(b"corrected")
    with pytest.raises(SystemExit, match=r"000001\.png: .*edited"):
        predict(runs, streets, tmp_path)
    assert (tmp_path / "labels/000001.png").read_bytes() == b"corrected"


def scale_scan(root, columns, factor):
    scan = np.load(root / "lidar/000003.npy")
    scan[:, columns] *= factor
    np.save(root / "lidar/000003.npy", scan)


SPOILERS = {
    "no such folder": lambda root: root.rename(root.with_name("elsewhere")),
    r"000003\.png": lambda root: (root / "camera/000003.png").write_bytes(b"\x89PNG\r\n"),
    r"000003\.png: its size is 10x10": lambda root: Image.new("L", (10, 10), 7).save(root / "masks/000003.png"),
    r"000003\.npy: .*another scale": lambda root: scale_scan(root, 3, 255),
    r"000003\.npy: .*point_scale": lambda root: scale_scan(root, slice(3), 1000),
}


@pytest.mark.parametrize("command", ["train", "evaluate"])
@pytest.mark.parametrize("message", SPOILERS)
def test_bad_input_ends_with_one_message_and_no_output(own_streets, tmp_path, command, message):
    SPOILERS[message](own_streets)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run(command, [f"--data.root={own_streets}", f"--out={tmp_path / 'out'}", *QUICK])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model.features.voxel_size=0", "model.features.voxel_size is 0"),
        ("--data.as_void=[skye]", "no class named 'skye'"),
        ("--backbone=resnet18", "use --model.features.backbone"),
        ("--trainer.precision=64-true", "precision of 32-true"),
        ("--config=absent.yaml", "absent.yaml"),
        ("--model.features.backbone=no_such_net", "neither a timm model nor a folder"),
    ],
)
def test_a_bad_setting_is_named(streets, tmp_path, flag, message):
    with pytest.raises(SystemExit, match=message):
        run("train", [f"--data.root={streets}", f"--out={tmp_path}", flag])


def test_a_model_is_not_scored_against_other_classes(runs, own_streets, tmp_path):
    description = own_streets / "dataset.yaml"
    description.write_text(description.read_text().replace("road", "river"))
    with pytest.raises(SystemExit, match="class 'road'"):
        run(
            "evaluate",
            [f"--weights={runs['paper']}/model.safetensors", f"--data.root={own_streets}", f"--out={tmp_path}"],
        )


def test_check_fails_only_on_a_bad_dataset(own_streets, tmp_path):
    arguments = [f"--data.root={own_streets}", f"--out={tmp_path}"]
    run("check", arguments)
    (own_streets / "masks/000001.png").unlink()
    with pytest.raises(SystemExit, match="1"):
        run("check", arguments)
