import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy.spatial.transform import Rotation

from jointseg import InputError, Segmenter, open_dataset
from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.geometry.cloud import PointCloud

UNSEEN = SyntheticStreets(frames=4, seed=5, size=(96, 256), azimuth_steps=360)
RELEASED = Path(__file__).parents[1] / "models"


def agreement(first, second, counted=None):
    same = first.cpu() == second.cpu()
    return float((same if counted is None else same[counted]).float().mean())


def with_cloud(frame, xyz, intensity):
    return replace(frame, cloud=PointCloud(xyz, intensity), point_labels=None)


def test_unseen_streets_are_labelled_in_the_datasets_ids(segmenter):
    frame = UNSEEN[0]
    prediction = segmenter.predict(frame)
    assert agreement(prediction.labels, frame.labels, frame.labels != 0) > 0.75
    assert prediction.confidence.shape == frame.size
    assert 0 < prediction.confidence.min() <= prediction.confidence.max() <= 1
    assert agreement(prediction.point_labels, frame.point_labels, prediction.point_seen.cpu()) > 0.7


def test_a_batch_equals_its_frames_one_at_a_time(segmenter):
    threads = torch.get_num_threads()
    other_size = SyntheticStreets(frames=1, size=(64, 200), azimuth_steps=360)[0]
    frames = [UNSEEN[0], replace(UNSEEN[1], cloud=None), other_size, UNSEEN[2]]
    for together, frame in zip(segmenter.predict(frames), frames, strict=True):
        alone = segmenter.predict(frame)
        assert torch.equal(together.labels, alone.labels)
        assert torch.equal(together.point_labels, alone.point_labels)
        torch.testing.assert_close(together.confidence, alone.confidence, atol=1e-3, rtol=0)
    assert torch.get_num_threads() == threads


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(segmenter, tmp_path):
    segmenter.save(tmp_path / "model.safetensors")
    cpu, cuda = (Segmenter.load(tmp_path / "model.safetensors", each).predict(UNSEEN[0]) for each in ("cpu", "cuda"))
    assert agreement(cpu.labels, cuda.labels) >= 0.99


@pytest.mark.parametrize("rows", [[], [[0.0, 0, 0], [torch.nan, 1, 1]], [[-5.0, 0, 0]]])
def test_a_scan_with_nothing_in_view_is_like_no_scan(segmenter, rows):
    xyz = torch.tensor(rows).view(-1, 3)
    prediction = segmenter.predict(with_cloud(UNSEEN[0], xyz, torch.full((len(xyz),), 0.3)))
    assert not prediction.used_scan
    assert torch.equal(prediction.labels, segmenter.predict(replace(UNSEEN[0], cloud=None)).labels)
    assert prediction.point_labels.tolist() == [0] * len(rows)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_points_are_enough(segmenter, count):
    xyz = torch.tensor([10.0, 0, -1]) + torch.arange(count)[:, None] * 0.4
    prediction = segmenter.predict(with_cloud(UNSEEN[0], xyz, torch.full((count,), 0.3)))
    assert prediction.used_scan and prediction.confidence.isfinite().all() and (prediction.point_labels != 0).all()


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (9, 33)])
def test_tiny_images_are_labelled(segmenter, size):
    prediction = segmenter.predict(replace(UNSEEN[0], image=UNSEEN[0].image[:, : size[0], : size[1]], cloud=None))
    assert prediction.labels.shape == size and prediction.confidence.isfinite().all()


def test_rows_keep_their_order_and_invalid_ones_are_void(fast):
    frame = UNSEEN[0]
    plain, valid = fast.predict(frame), frame.cloud.valid
    order = torch.randperm(len(valid), generator=torch.Generator().manual_seed(0))
    xyz = torch.cat([torch.tensor([[torch.nan, 0, 0], [0, 0, 0]]), frame.cloud.xyz[order]])
    shuffled = fast.predict(with_cloud(frame, xyz, torch.cat([torch.zeros(2), frame.cloud.intensity[order]])))
    assert shuffled.point_labels[:2].tolist() == [0, 0] and shuffled.point_confidence[:2].tolist() == [0, 0]
    assert agreement(shuffled.point_labels[2:], plain.point_labels[order]) > 0.995
    assert torch.equal(shuffled.point_seen[2:], plain.point_seen[order])
    assert torch.equal(plain.point_labels != 0, valid)


def test_duplicate_points_change_nothing(segmenter):
    frame = UNSEEN[0]
    tripled = with_cloud(frame, frame.cloud.xyz.repeat(3, 1), frame.cloud.intensity.repeat(3))
    assert agreement(segmenter.predict(tripled).labels, segmenter.predict(frame).labels) > 0.995


def test_the_scanners_axes_and_origin_do_not_matter(segmenter):
    frame = UNSEEN[0]
    frame = with_cloud(frame, frame.cloud.xyz[frame.cloud.valid], frame.cloud.intensity[frame.cloud.valid])
    map_from_lidar = torch.eye(4, dtype=torch.float64)
    map_from_lidar[:3, :3] = torch.from_numpy(Rotation.from_rotvec([2.0, -1.0, 0.7]).as_matrix())
    map_from_lidar[:3, 3] = torch.tensor([650_000, 5_400_000, 300])
    moved = with_cloud(
        frame, frame.cloud.xyz.double() @ map_from_lidar[:3, :3].T + map_from_lidar[:3, 3], frame.cloud.intensity
    )
    camera = replace(frame.camera, camera_from_lidar=frame.camera.camera_from_lidar @ map_from_lidar.inverse())
    expected, found = segmenter.predict(frame), segmenter.predict(replace(moved, camera=camera))
    assert agreement(expected.labels, found.labels) > 0.99
    assert agreement(expected.point_labels, found.point_labels) > 0.99


def test_the_papers_graph_gives_points_their_superpixels_label(runs):
    frame = UNSEEN[0]
    prediction = Segmenter.load(runs["paper"] / "model.safetensors", "cpu").predict(frame)
    pixels, _, in_view = frame.camera.project(frame.cloud.xyz, frame.size)
    u, v = (pixels[in_view].double() + 0.5).long().T
    assert torch.equal(prediction.point_labels[in_view], prediction.labels[v, u])


def test_a_large_image_is_labelled_at_full_size(fast):
    fast.trained.settings.features.working_megapixels = 96 * 256 / 1e6
    frame = SyntheticStreets(frames=1, seed=5, size=(240, 640), azimuth_steps=360)[0]
    prediction = fast.predict(frame)
    assert agreement(prediction.labels, frame.labels, frame.labels != 0) > 0.75
    assert agreement(prediction.point_labels, frame.point_labels, prediction.point_seen) > 0.75


@pytest.mark.parametrize(("factor", "cause"), [(255, "another scale"), (0.003, "another scale"), (0, "no intensity")])
def test_intensity_unlike_that_in_training_is_refused(fast, factor, cause):
    frame = UNSEEN[0]
    with pytest.raises(InputError, match=f"{frame.name}.*{cause}"):
        fast.predict(with_cloud(frame, frame.cloud.xyz, frame.cloud.intensity * factor))


def test_an_image_that_is_not_uint8_is_refused():
    with pytest.raises(InputError, match="uint8"):
        replace(UNSEEN[0], image=UNSEEN[0].image / 255)


def test_a_saved_model_predicts_the_same(segmenter, tmp_path):
    segmenter.save(tmp_path / "copy.safetensors")
    copy = Segmenter.load(tmp_path / "copy.safetensors", segmenter.device)
    assert copy.classes == segmenter.classes
    torch.testing.assert_close(copy.predict(UNSEEN[0]).confidence, segmenter.predict(UNSEEN[0]).confidence)


@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_models_of_format_1_still_work(preset):
    """These files are never written again. If the features change their meaning, the accuracy collapses."""
    frame = SyntheticStreets(frames=1, seed=5)[0]
    prediction = Segmenter.load(RELEASED / f"format1_{preset}.safetensors", "cpu").predict(frame)
    assert agreement(prediction.labels, frame.labels, frame.labels != 0) > 0.87


def test_files_that_are_not_models_are_named(runs, tmp_path):
    model = runs["paper"] / "model.safetensors"
    (tmp_path / "cut").write_bytes(model.read_bytes()[:-100])
    torch.save({"weights": torch.zeros(1)}, tmp_path / "pickle")
    save_file({"weights": torch.zeros(1)}, tmp_path / "foreign")
    with safe_open(model, "pt") as file:
        description = json.loads(file.metadata()["jointseg"])
    save_file(load_file(model), tmp_path / "future", {"jointseg": json.dumps(description | {"format_version": 99})})
    save_file({"weights": torch.zeros(1)}, tmp_path / "gutted", {"jointseg": json.dumps(description)})
    causes = {"cut": "cut short", "pickle": "not a jointseg", "foreign": "not a jointseg", "future": "newer jointseg"}
    for name, cause in (causes | {"gutted": "damaged", "absent": "no such file"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            Segmenter.load(tmp_path / name)


def test_predicting_does_not_import_lightning(runs, streets, tmp_path):
    arguments = [f"--weights={runs['fast'] / 'model.safetensors'}", f"--data.root={streets}", f"--out={tmp_path}"]
    code = f"import sys, jointseg.cli; jointseg.cli.run('predict', {arguments}); sys.exit('lightning' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(list(tmp_path.glob("labels/*.png"))) == len(open_dataset(streets))
