import dataclasses
import json
import random
import shutil

import numpy as np
import pytest
import torch

from jointseg.datasets import open_dataset
from jointseg.datasets.description import Description
from jointseg.errors import InputError
from tests.datasets.export import write_yaml

FIRST = "000000"


def pixels_of(frame):
    return frame.camera.project(frame.cloud.xyz, frame.size).pixels


def in_view(frame):
    return frame.camera.project(frame.cloud.xyz, frame.size).in_image


def assert_lands_as(frame, original, moved=lambda pixels: pixels):
    shown = in_view(original)
    assert torch.allclose(pixels_of(frame)[shown], moved(pixels_of(original)[shown]), atol=0.02)


def assert_refused(own, message, labels=(True, False)):
    for with_labels in labels:
        with pytest.raises(InputError, match=message):
            open_dataset(own.root, with_labels)[:]


def test_plain_folders_give_back_their_frames(own, streets):
    dataset = open_dataset(own.root)
    assert dataset.names == streets.names and dataset.classes.names == streets.classes.names
    for frame, original in zip(dataset, own.frames, strict=True):
        assert torch.equal(frame.image, original.image) and torch.equal(frame.labels, original.labels)
        assert_lands_as(frame, original)


def test_dataset_yaml_reads_the_same_as_windows_saves_it(own):
    expected = open_dataset(own.root).classes
    text = (own.root / "dataset.yaml").read_text().replace("images: camera", "Images: .\\camera\\")
    (own.root / "dataset.yaml").unlink()
    (own.root / "Dataset.YML").write_bytes(f"\ufeff{text}Points-Frame: LiDAR\n".replace("\n", "\r\n\r\n").encode())
    dataset = open_dataset(own.root)
    assert dataset.classes == expected
    assert_lands_as(dataset[0], own.frames[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pionts": "lidar"}, "`pionts` is not a known key; did you mean `points`"),
        ({"images": None}, "`images` is missing"),
        ({"images": "cameras"}, "cameras does not exist; did you mean camera"),
        ({"images": "lidar"}, "lidar: it holds no .png"),
        ({"calibration": None}, "add `calibration: FILE`"),
        ({"point_scale": "0,001"}, "`point_scale` is '0,001', but it must be a positive number"),
        ({"points_frame": "world"}, "it must be lidar or camera"),
        ({"image_fit": "cropped"}, "`crop_origin"),
        ({"depth": "masks"}, "keep one source of points"),
        ({"point_columns": 3}, r"000000\.bin.*3 columns.*point_columns: 4"),
    ],
)
def test_a_bad_key_is_refused_with_its_fix(own, changes, message):
    own.edit(**changes)
    assert_refused(own, message)


@pytest.mark.parametrize(
    "changes",
    [{"labels": "nowhere"}, {"classes": None}, {"classes": "missing.txt"}, {"classes": 7}, {"background": "maybe"}],
)
def test_nothing_about_labels_stops_prediction(own, changes):
    own.edit(**changes)
    assert_refused(own, rf"dataset\.yaml.*`{next(iter(changes))}`", labels=[True])
    assert open_dataset(own.root, labels=False)[0].labels is None


def test_images_alone_of_mixed_sizes_are_a_dataset_in_natural_order(own):
    for name, height in (("b/10.jpg", 8), ("b/9.PNG", 12), ("a/11.bmp", 16), ("a/._11.png", 2)):
        own.save(f"photos/{name}", np.zeros((height, 20), dtype=np.uint8))
    write_yaml(own.root / "dataset.yaml", {"images": "photos"})
    dataset = open_dataset(own.root)
    assert [(frame.name, frame.size[0]) for frame in dataset] == [("a/11", 16), ("b/9", 12), ("b/10", 8)]
    assert dataset.groups == ["a", "b", "b"] and dataset.classes is None and dataset.labelled == []


def test_files_with_no_partner_are_refused(own):
    (own.root / f"masks/{FIRST}.png").rename(own.root / "masks/stray.png")
    assert_refused(own, r"masks/stray\.png: it has no image.*\n.*camera/000000\.png: it has no labels", labels=[True])
    (own.root / f"lidar/{FIRST}.bin").rename(own.root / "lidar/stray.bin")
    assert_refused(own, r"lidar/stray\.bin: it has no image with the same stem; add")


def test_two_files_with_one_stem_are_refused(own):
    shutil.copy(own.root / f"camera/{FIRST}.png", own.root / f"camera/{FIRST}.jpg")
    assert_refused(own, r"000000\.png: it has the same stem as 000000\.jpg")


@pytest.mark.parametrize("missing", [1, 3])
def test_a_missing_scan_stops_training_but_not_prediction(own, missing):
    for frame in own.frames[:missing]:
        (own.root / f"lidar/{frame.name}.bin").unlink()
    assert_refused(own, r"000000\.png: it has no scan in", labels=[True])
    assert sum(frame.cloud is None for frame in open_dataset(own.root, labels=False)) == missing


def test_a_partly_labelled_dataset_must_say_so(own):
    (own.root / f"masks/{FIRST}.png").unlink()
    assert_refused(own, "partly_labelled: true", labels=[True])
    own.edit(partly_labelled=True)
    assert open_dataset(own.root).labelled == [1, 2]


def test_masks_beside_their_images_pair_up_by_suffix(own):
    for path in (own.root / "masks").iterdir():
        path.rename(own.root / f"camera/{path.stem}_mask.png")
    own.edit(labels="camera", suffixes={"labels": "_mask"})
    assert torch.equal(open_dataset(own.root)[2].labels, own.frames[2].labels)


@pytest.mark.parametrize(("choice", "names"), [("ignore", ["car"]), ("class", ["car", "background"])])
def test_cvats_background_is_the_users_choice(own, choice, names):
    (own.root / "labelmap.txt").write_text("# label:color_rgb:parts:actions\ncar:0,0,142::\nbackground:0,0,0::\n")
    is_car = np.eye(96, 256, dtype=bool)
    own.save(f"masks/{FIRST}.png", np.uint8(is_car[..., None] * [0, 0, 142]))
    own.edit(classes="labelmap.txt", ignore=None)
    assert_refused(own, r"labelmap\.txt.*`background: ignore` or `background: class`", labels=[True])
    own.edit(background=choice)
    dataset = open_dataset(own.root)
    assert dataset.classes.names == names
    assert np.array_equal(dataset.classes.indices(dataset[0].labels), ~is_car)


@pytest.mark.parametrize(("choice", "names"), [("ignore", ["car"]), ("class", ["car", "background"])])
def test_labelme_files_are_found_beside_their_images(own, choice, names):
    shape = {"label": "car", "shape_type": "rectangle", "points": [[0, 0], [9, 4]]}
    for frame in own.frames:
        (own.root / f"camera/{frame.name}.json").write_text(json.dumps({"shapes": [shape]}))
    own.edit(labels="camera", classes={300: "car"}, ignore=None, background=choice)
    dataset = open_dataset(own.root)
    assert dataset.classes.names == names
    assert dataset[0].labels.eq(300).sum() == 50 and dataset[0].labels.eq(0).sum() == 96 * 256 - 50


def test_point_labels_are_held_to_the_class_table(own):
    for frame in own.frames:
        own.save(f"scan_labels/{frame.name}.label", frame.point_labels)
    own.edit(labels=None, point_labels="scan_labels")
    assert torch.equal(open_dataset(own.root)[1].point_labels, own.frames[1].point_labels)
    own.save(f"scan_labels/{FIRST}.label", torch.full_like(own.frames[0].point_labels, 777))
    assert_refused(own, r"000000\.label: [\d,]+ points have the value 777, which is not a class", labels=[True])


def test_a_truncated_scan_is_refused(own):
    path = own.root / f"lidar/{FIRST}.bin"
    path.write_bytes(path.read_bytes()[:-4])
    assert_refused(own, r"000000\.bin.*truncated")


def test_millimetres_are_refused_until_scaled_and_come_back_for_writing(own):
    own.save_scans(xyz_scale=1000, intensity_scale=256)
    assert_refused(own, r"000000\.bin.*millimetres.*point_scale: 0\.001")
    own.edit(point_scale=0.001, intensity_scale="1/256")
    dataset, original = open_dataset(own.root), own.frames[0]
    assert_lands_as(dataset[0], original)
    assert torch.equal(dataset[0].cloud.intensity, original.cloud.intensity)
    assert np.array_equal(dataset.source_cloud(dataset[0]).xyz, original.cloud.xyz * 1000, equal_nan=True)


def test_an_inverted_extrinsic_is_refused_unless_trusted(own):
    own.edit("calib.yaml", camera_from_lidar={"matrix": own.frames[0].camera.camera_from_lidar.inverse().tolist()})
    assert_refused(own, r"calib\.yaml.*inverted.*swap")
    own.edit(trust_extrinsic=True)
    assert len(open_dataset(own.root)[:]) == 3


@pytest.mark.parametrize(("extrinsic", "message"), [({"matrix": np.eye(4).tolist()}, "identity"), (None, "`Tr`")])
def test_only_points_declared_in_the_cameras_frame_need_no_extrinsic(own, extrinsic, message):
    original = own.frames[0]
    own.edit("calib.yaml", camera_from_lidar=extrinsic)
    assert_refused(own, rf"calib\.yaml.*{message}.*points_frame: camera")
    own.save(f"lidar/{FIRST}.bin", original.camera.to_camera(original.cloud.xyz))
    own.edit(points_frame="camera")
    assert_lands_as(open_dataset(own.root)[0], original)


@pytest.mark.parametrize(
    ("window", "changes", "moved"),
    [
        (np.s_[::2, ::2], {"image_fit": "resized"}, lambda pixels: (pixels + 0.5) / 2 - 0.5),
        (np.s_[:90, :250], {"image_fit": "as is"}, lambda pixels: pixels),
        (
            np.s_[20:, 8:200],
            {"image_fit": "cropped", "crop_origin": {"left": 8, "top": 20}},
            lambda pixels: pixels - torch.tensor([8, 20]),
        ),
    ],
)
def test_another_image_size_is_refused_until_the_user_explains_it(own, window, changes, moved):
    own.save(f"camera/{FIRST}.png", own.frames[0].image.permute(1, 2, 0)[window])
    assert_refused(own, r"calib\.yaml: it is for an image size of 256x96.*resized.*cropped.*as_is")
    own.edit(**changes)
    dataset = open_dataset(own.root, labels=False)
    assert_lands_as(dataset[0], own.frames[0], moved)
    assert_lands_as(dataset[1], own.frames[1])


def test_a_calibration_with_no_size_is_judged_by_its_principal_point(own):
    own.edit("calib.yaml", image_size=None)
    assert_lands_as(open_dataset(own.root)[0], own.frames[0])
    own.save(f"camera/{FIRST}.png", own.frames[0].image[0, ::2, ::2])
    assert_refused(own, r"calib\.yaml: its principal point.*another image size")


def test_a_calibration_folder_pairs_by_stem_and_merges_with_a_file(own):
    (own.root / "poses").mkdir()
    for frame in own.frames[1:]:
        matrix = frame.camera.camera_from_lidar.tolist()
        write_yaml(own.root / f"poses/{frame.name}.yaml", {"camera_from_lidar": {"matrix": matrix}})
    own.edit("calib.yaml", camera_from_lidar=None)
    own.edit(calibration=["calib.yaml", "poses"])
    assert_refused(own, r"000000\.bin: it has no calibration in .*poses")
    shutil.copy(own.root / "poses/000001.yaml", own.root / f"poses/{FIRST}.yaml")
    assert_lands_as(open_dataset(own.root)[0], own.frames[0])


def test_points_that_come_projected_need_no_calibration(own):
    original = own.frames[0]
    own.save(f"lidar/{FIRST}.bin", torch.cat([pixels_of(original), original.cloud.xyz], 1)[in_view(original)])
    own.edit(calibration=None, point_columns=["u", "v", "x", "y", "z"])
    frame = open_dataset(own.root)[0]
    assert torch.allclose(frame.camera.camera_from_lidar, original.camera.camera_from_lidar, atol=1e-3)
    assert torch.equal(frame.cloud.pixels, pixels_of(original)[in_view(original)])


@pytest.mark.parametrize(
    ("key", "suffix", "dtype", "unit", "settings"),
    [
        ("depth", ".npy", np.float32, 1, {}),
        ("depth", ".png", np.uint16, 0.001, {"depth_scale": 0.001}),
        ("disparity", ".png", np.uint16, 1 / 256, {"disparity_scale": "1/256", "baseline": 0.5}),
    ],
)
def test_depth_and_disparity_images_give_points_on_their_wall(own, key, suffix, dtype, unit, settings):
    value = 8 if key == "depth" else float(own.frames[0].camera.intrinsics[0, 0]) * 0.5 / 8
    values = np.full((96, 256), round(value / unit), dtype=dtype)
    values[:48] = 0
    for frame in own.frames:
        own.save(f"range/{frame.name}{suffix}", values)
    own.edit(points=None, **{key: "range"}, **settings)
    frame = open_dataset(own.root)[0]
    assert torch.allclose(frame.cloud.xyz[:, 2], torch.tensor(8.0), atol=0.01)
    assert in_view(frame).all() and pixels_of(frame)[:, 1].min() > 47.9


def test_a_depth_image_must_state_a_believable_unit(own):
    for frame in own.frames:
        own.save(f"range/{frame.name}.png", np.full((96, 256), 8000, dtype=np.uint16))
    own.edit(points=None, depth="range")
    assert_refused(own, "do not say their unit; set `depth_scale`")
    own.edit(depth_scale=1)
    assert_refused(own, r"000000\.png: its median depth.*0\.001 for millimetres")
    own.edit(depth="camera", images="masks", labels=None)
    assert_refused(own, "colour or 8-bit picture")


ODD_VALUES = [
    0,
    -1,
    1.5,
    True,
    "",
    "nan",
    "x/y",
    "a\0",
    "~nobody-here",
    "y" * 300,
    "calib.yaml",
    "masks",
    [],
    [[]],
    [None],
]
ODD_VALUES += [["a", 1], {}, {1: 2}, {"labels": None}, {0: {"name": []}}, {"a": {"id": -1}}, [{"name": "a", "r": 1}]]


@pytest.mark.parametrize("key", [field.name for field in dataclasses.fields(Description)][2:])
def test_any_value_of_a_key_is_read_or_refused_with_a_message(own, key):
    for value in random.Random(key).sample(ODD_VALUES, 8):
        own.edit(**{key: value})
        try:
            assert open_dataset(own.root)[0].size == (96, 256)
        except InputError as error:
            assert str(own.root) in str(error)
