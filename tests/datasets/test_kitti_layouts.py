import shutil

import cv2
import numpy as np
import pytest
import torch

from jointseg.datasets import open_dataset
from jointseg.errors import InputError
from jointseg.scoring.folds import assign_folds
from tests.datasets.conftest import Folder
from tests.datasets.export import export_dataset

BLANK = np.zeros((60, 200, 3), dtype=np.uint8)
LEFT, RIGHT = "600 0 100 30 0 600 30 0 0 0 1 0", "600 0 100 -270 0 600 30 0 0 0 1 0"  # half a metre apart


@pytest.fixture
def stereo(tmp_path):
    """The official 2015 archives in small: a wall 10 m away."""
    folder = Folder(tmp_path, [])
    for split, count in (("training", 3), ("testing", 2)):
        (tmp_path / split / "calib_cam_to_cam").mkdir(parents=True)
        for scene in (f"{number:06d}" for number in range(count)):
            (tmp_path / split / f"calib_cam_to_cam/{scene}.txt").write_text(f"P_rect_02: {LEFT}\nP_rect_03: {RIGHT}\n")
            for step in (10, 11):
                folder.save(f"{split}/image_2/{scene}_{step}.png", BLANK)
            if split == "training":
                folder.save(f"{split}/semantic/{scene}_10.png", BLANK[..., 0] + 11)
                folder.save(f"{split}/disp_noc_0/{scene}_10.png", np.full((60, 200), 30 * 256, dtype=np.uint16))
    return folder


@pytest.fixture
def odometry(tmp_path):
    """The official SemanticKITTI download in small, with an unlabelled sequence."""
    folder = Folder(tmp_path, [])
    for sequence in ("00", "08", "11"):
        base = f"dataset/sequences/{sequence}"
        for stem in ("000000", "000001"):
            folder.save(f"{base}/image_2/{stem}.png", BLANK)
            folder.save(f"{base}/velodyne/{stem}.bin", np.float32([[10, 1, 0, 0.5], [-5, 0, 0, 0.2]]))
            if sequence != "11":
                folder.save(f"{base}/labels/{stem}.label", np.uint32([7 << 16 | 252, 40]))
        (tmp_path / base / "calib.txt").write_text(f"P2: {LEFT}\nTr: 0 -1 0 0 0 0 -1 0 1 0 0 0\n")
    return folder


def test_the_full_2015_archives_give_the_labelled_frames(stereo):
    dataset = open_dataset(stereo.root)
    assert dataset.names == ["000000_10", "000001_10", "000002_10"]
    assert assign_folds(dataset, dataset.labelled).fold == [0, 1, 2]
    assert dataset[0].cloud.xyz[:, 2].eq(10).all() and dataset[0].cloud.source is None
    assert dataset[0].labels.eq(11).all()


def test_the_2015_test_split_has_neither_labels_nor_points(stereo):
    dataset = open_dataset(stereo.root / "testing")
    assert len(dataset) == 2 and dataset.labelled == []
    assert dataset[0].labels is None and dataset[0].cloud is None


def test_thinning_is_seeded_by_the_frame(stereo):
    first, second = open_dataset(stereo.root), open_dataset(stereo.root, labels=False)
    assert torch.equal(first[1].cloud.xyz, second[1].cloud.xyz)
    assert not torch.equal(first[0].cloud.xyz, first[1].cloud.xyz)


@pytest.mark.parametrize("folder", ["semantic", "disp_noc_0"])
def test_a_missing_2015_file_stops_training_but_not_prediction(stereo, folder):
    (stereo.root / f"training/{folder}/000001_10.png").unlink()
    with pytest.raises(InputError, match=rf"000001_10\.png: it has no \w+ in {folder}"):
        open_dataset(stereo.root)
    assert (open_dataset(stereo.root, labels=False)[1].cloud is None) == (folder == "disp_noc_0")
    shutil.rmtree(stereo.root / "training" / folder)
    assert len(open_dataset(stereo.root)[:]) == 3


def test_a_2015_mask_with_other_ids_is_refused(stereo):
    stereo.save("training/semantic/000000_10.png", BLANK[..., 0] + 255)
    with pytest.raises(InputError, match=r"000000_10\.png: the value 255 is not a class"):
        open_dataset(stereo.root)[0]


@pytest.mark.parametrize("level", ["", "dataset", "dataset/sequences"])
def test_the_full_semantickitti_download_opens_at_any_level(odometry, level):
    dataset = open_dataset(odometry.root / level)
    assert dataset.names[2] == "08/000000" and dataset.groups == ["00", "00", "08", "08", "11", "11"]
    assert dataset.labelled == [0, 1, 2, 3] and dataset[4].point_labels is None
    frame = dataset[2]
    assert frame.point_labels.tolist() == [252, 40] and frame.labels is None
    assert frame.camera.project(frame.cloud.xyz, frame.size).pixels[0].tolist() == pytest.approx([43, 30])


def test_one_sequence_opens_alone(odometry):
    assert open_dataset(odometry.root / "dataset/sequences/08").names == ["08/000000", "08/000001"]


def test_a_calib_txt_without_tr_names_the_archive_that_has_it(odometry):
    (odometry.root / "dataset/sequences/00/calib.txt").write_text(f"P2: {LEFT}\n")
    with pytest.raises(InputError, match=r"00/calib\.txt: there is no Tr.*data_odometry_calib"):
        open_dataset(odometry.root)[0]


def test_an_unknown_or_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no dataset\.yaml"):
        open_dataset(tmp_path)
    with pytest.raises(InputError, match="nowhere: there is no such folder"):
        open_dataset(tmp_path / "nowhere")


def test_real_disparity_is_thinned_to_one_measured_point_a_cell(data):
    frame = open_dataset(data / "kitti2015")[0]
    split = data / "kitti2015/training"
    disparity = cv2.imread(str(split / f"disp_noc_0/{frame.name}.png"), cv2.IMREAD_UNCHANGED) / 256
    lines = dict(line.split(":", 1) for line in (split / "calib_cam_to_cam/000001.txt").read_text().splitlines())
    left, right = (np.array(lines[key].split(), float) for key in ("P_rect_02", "P_rect_03"))

    def cells(u, v):
        x, y = (u - left[2]) / left[0], (v - left[6]) / left[5]
        azimuth, elevation = np.degrees(np.arctan(x)), np.degrees(np.arctan2(y, np.hypot(1, x)))
        return len(set(zip(azimuth // 0.2, elevation // 0.4, strict=True)))

    pixels, depth, _ = frame.camera.project(frame.cloud.xyz, frame.size)
    u, v = pixels.round().long().T.numpy()
    assert np.allclose(depth, (left[3] - right[3]) / disparity[v, u], rtol=1e-5)
    assert len(u) == pytest.approx(cells(u, v), rel=0.002)
    assert len(u) == pytest.approx(cells(*disparity.nonzero()[::-1]), rel=0.002)


def test_real_semantickitti_road_lies_under_the_scanner(data):
    dataset = open_dataset(data / "semantickitti")
    frame = dataset[0]
    assert len(dataset) == 18 and assign_folds(dataset, dataset.labelled).count == 9
    assert frame.cloud.xyz[frame.point_labels == 40, 2].median() == pytest.approx(-1.73, abs=0.15)


def test_kitti2015_exported_to_plain_folders_gives_the_same_frames(data, tmp_path):
    built_in, chosen = open_dataset(data / "kitti2015"), range(0, 62, 6)
    exported = open_dataset(export_dataset(built_in, tmp_path, chosen))
    assert exported.classes == built_in.classes
    assert assign_folds(exported, exported.labelled) == assign_folds(built_in, chosen)
    for ours, theirs in zip(exported, built_in[::6], strict=True):
        assert ours.name == theirs.name and torch.equal(ours.image, theirs.image)
        assert torch.equal(exported.classes.indices(ours.labels), built_in.classes.indices(theirs.labels))
        assert torch.equal(ours.camera.intrinsics, theirs.camera.intrinsics)
        assert torch.equal(ours.camera.to_camera(ours.cloud.xyz), theirs.cloud.xyz)
