"""Files that other tools wrote, against values worked out without this project."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from jointseg.classes import Class, Classes
from jointseg.errors import InputError
from jointseg.geometry.plausibility import check_extrinsic, check_units
from jointseg.geometry.resection import fit_camera
from jointseg.io import read_calibration, read_points, write_points

CLASSES = Classes((Class("road", (40,), (128, 64, 128)),), void_id=0)
NATIVE = {"opencalib_auto": "*.json", "opencalib_v2_1": "calib.txt", "kitti_object": "*.txt"}


@pytest.fixture(params=[*NATIVE, "rellis_bin", "nuscenes_CAM_FRONT", "nuscenes_CAM_BACK"])
def triple(request, data, tmp_path):
    case = json.loads((data / "samples/expected_projection.json").read_text())[request.param]
    scan = data / "samples" / case["cloud"]
    (fx, _, cx), (_, fy, cy), _ = case["K"]
    own = {
        "intrinsics": {"fx": fx, "fy": fy, "cx": cx, "cy": cy},
        "distortion": {"model": "plumb_bob", "coefficients": case["dist"]},
        "camera_from_lidar": {"matrix": case["T_camera_from_lidar"]},
    }
    (tmp_path / "calib.yaml").write_text(yaml.dump(own))
    files = scan.parent.glob(NATIVE[request.param]) if request.param in NATIVE else [tmp_path / "calib.yaml"]
    with Image.open(data / "samples" / case["image"]) as image:
        return case, read_points(scan), read_calibration(*files), image.size[::-1]


def test_every_sample_cloud_has_the_expected_rows_and_mean(data):
    cases = list(csv.DictReader((data / "samples/expected_points.tsv").read_text().splitlines(), delimiter="\t"))
    assert cases
    for case in cases:
        xyz = read_points(data / "samples" / case["path"]).xyz.double()
        finite = xyz[xyz.isfinite().all(1)]
        assert (len(xyz), len(finite)) == (int(case["points"]), int(case["finite"])), case["path"]
        assert finite.mean(0).tolist() == pytest.approx([float(case[f"mean_{axis}"]) for axis in "xyz"], abs=1e-4)


def test_every_sample_rig_projects_to_the_expected_pixels(triple):
    case, cloud, camera, size = triple
    pixels, depth, in_image = camera.project(cloud.xyz, image_size=size)
    assert (len(cloud), (~cloud.valid).sum(), in_image.sum()) == (
        case["points"],
        case["zero_returns"],
        case["in_image"],
    )
    for point in case["sample_points"]:
        assert pixels[point["index"]].tolist() == pytest.approx([point["u"], point["v"]], abs=0.01)
        assert depth[point["index"]].item() == pytest.approx(point["depth"], abs=0.001)


def test_sample_rigs_pass_the_checks_and_fail_them_inverted_or_in_millimetres(triple):
    case, cloud, camera, size = triple
    inverse = replace(camera, camera_from_lidar=camera.camera_from_lidar.inverse())
    if "BACK" in case["image"]:  # its rotation is nearly its own inverse
        assert check_extrinsic(cloud, camera, size, "rig") and check_extrinsic(cloud, inverse, size, "rig")
    else:
        assert not check_extrinsic(cloud, camera, size, "rig")
        with pytest.raises(InputError, match="inverted"):
            check_extrinsic(cloud, inverse, size, "rig")
    check_units(cloud, camera)
    with pytest.raises(InputError, match="millimetres"):
        check_units(replace(cloud, xyz=cloud.xyz * 1000), camera)


def test_every_semantickitti_frame_tells_its_extrinsic_from_the_inverse(data):
    scans = sorted(data.glob("semantickitti/sequences/*/velodyne/*.bin"))
    assert scans
    for scan in scans:
        cloud, camera = read_points(scan), read_calibration(scan.parents[1] / "calib.txt")
        assert not check_extrinsic(cloud, camera, (370, 1226), "rig")
        with pytest.raises(InputError, match="inverted"):
            check_extrinsic(
                cloud, replace(camera, camera_from_lidar=camera.camera_from_lidar.inverse()), (370, 1226), "rig"
            )


def test_resection_finds_a_real_rigs_frame_through_its_distortion(triple):
    _, cloud, camera, size = triple
    pixels, _, in_image = camera.project(cloud.xyz, size)
    fitted = fit_camera(pixels[in_image], cloud.xyz[in_image], size)
    np.testing.assert_allclose(fitted.camera_from_lidar, camera.camera_from_lidar, atol=0.002)
    np.testing.assert_allclose(fitted.project(cloud.xyz).pixels[in_image], pixels[in_image], atol=0.5)


def test_nuscenes_is_not_read_as_four_columns(data):
    with pytest.raises(InputError, match="`point_columns: 5`"):
        read_points(data / "samples/triples/nuscenes/LIDAR_TOP.pcd.bin", columns=4)


def test_kitti_raw_and_road_files_of_one_day_give_one_camera(data):
    raw = read_calibration(*(data / "samples/calib/kitti/raw").iterdir())
    road = read_calibration(data / "samples/calib/kitti/road_um_000000.txt")
    np.testing.assert_allclose(raw.camera_from_lidar, road.camera_from_lidar, atol=1e-9)
    assert raw.intrinsics.equal(road.intrinsics) and raw.image_size == (375, 1242)


@pytest.mark.parametrize(
    ("name", "fx", "lens", "k1", "size"),
    [
        ("ros/ost.yaml", 484.130454, "plumb_bob", -0.199619, (724, 964)),
        ("opencv_yaml/camera.yaml", 1364.45, "plumb_bob", 0.0958277, (1080, 1920)),
        ("kalibr/euroc_radtan.yaml", 458.654, "plumb_bob", -0.28340811, (480, 752)),
        ("kalibr/tumvi_equidistant.yaml", 190.978477, "equidistant", 0.003482389, (512, 512)),
    ],
)
def test_sample_intrinsics_are_read_as_written(data, name, fx, lens, k1, size):
    camera = read_calibration(data / "samples/calib" / name)
    assert (camera.intrinsics[0, 0].item(), camera.distortion[0]) == pytest.approx((fx, k1))
    assert (camera.lens, camera.image_size, camera.camera_from_lidar) == (lens, size, None)


def test_labelled_copies_of_sample_maps_keep_their_coordinates(data, tmp_path):
    for path in sorted((data / "samples/points/las").iterdir()):
        cloud = read_points(path)
        ones = torch.ones(len(cloud))
        write_points(tmp_path / path.name, cloud, 40 * ones.int(), ones, ones.bool(), CLASSES)
        np.testing.assert_allclose(read_points(tmp_path / path.name).xyz, cloud.xyz, rtol=0, atol=1e-5)
