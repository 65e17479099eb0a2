from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from jointseg.errors import InputError
from jointseg.geometry.camera import Camera
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.plausibility import check_extrinsic, check_intensity, check_units, intensity_level

SIZE = (400, 1200)
K = torch.tensor([[700, 0, 600], [0, 700, 200], [0, 0, 1]], dtype=torch.float64)
FORWARD = Rotation.from_matrix([[0, -1, 0], [0, 0, -1], [1, 0, 0]])  # camera from a scanner with x ahead and z up


def street(camera_turn=(0, 0, 0), axes=(0, 0, 0), origin=(0, 0, 0)):
    """Ground between two walls, in any scanner axes, and a camera turned by yaw, pitch and roll in degrees."""
    rng = np.random.default_rng(0)
    ground = rng.uniform([-30, -8, -1.72], [30, 8, -1.68], (3000, 3))
    walls = np.c_[rng.uniform(-30, 30, 4000), rng.choice([-8, 8], 4000), rng.uniform(-1.7, 4, 4000)]
    scanner_from_street = Rotation.from_rotvec(axes)
    rotation = Rotation.from_euler("yxz", camera_turn, degrees=True) * FORWARD * scanner_from_street.inv()
    extrinsic = np.eye(4)
    extrinsic[:3, :3], extrinsic[:3, 3] = rotation.as_matrix(), np.array([0, -0.1, -0.3]) - rotation.apply(origin)
    xyz = scanner_from_street.apply(np.r_[ground, walls]) + origin
    cloud = PointCloud(torch.tensor(xyz), torch.tensor(rng.random(len(xyz))).float(), source=Path("scan.pcd"))
    return cloud, Camera(K, camera_from_lidar=torch.tensor(extrinsic), source="rig.yaml")


def inverted(camera):
    return replace(camera, camera_from_lidar=camera.camera_from_lidar.inverse())


def test_a_right_extrinsic_is_never_refused_and_its_inverse_never_trusted():
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(40):
        cloud, camera = street(rng.uniform([-180, -25, -8], [180, 25, 8]), rng.normal(size=3) * rng.integers(2))
        check_units(cloud, camera)
        check_extrinsic(cloud, camera, SIZE, "rig.yaml")
        try:
            assert check_extrinsic(cloud, inverted(camera), SIZE, "rig.yaml")
        except InputError:
            refused += 1
    assert refused >= 20


@pytest.mark.parametrize("origin", [(0, 0, 0), (637_000, 5_851_000, 400)])
def test_an_inverted_extrinsic_is_refused(origin):
    cloud, camera = street(origin=origin)
    check_units(cloud, camera)
    assert not check_extrinsic(cloud, camera, SIZE, "rig.yaml")
    with pytest.raises(InputError, match=r"rig\.yaml: the extrinsic is inverted.*swap `camera_from_lidar`"):
        check_extrinsic(cloud, inverted(camera), SIZE, "rig.yaml")


def test_a_camera_that_looks_straight_down_is_not_refused():
    assert check_extrinsic(*street((0, 90, 0)), SIZE, "rig.yaml")


def test_an_identity_placeholder_is_refused():
    cloud, camera = street()
    with pytest.raises(InputError, match=r"rig\.yaml: .*identity.*points_frame: camera"):
        check_extrinsic(cloud, replace(camera, camera_from_lidar=torch.eye(4).double()), SIZE, "rig.yaml")


def test_millimetres_are_refused_in_the_points_and_in_the_translation():
    cloud, camera = street()
    with pytest.raises(InputError, match=r"scan\.pcd: .*millimetres.*point_scale: 0.001"):
        check_units(replace(cloud, xyz=cloud.xyz * 1000), camera)
    camera.camera_from_lidar[:3, 3] *= 1000
    with pytest.raises(InputError, match=r"rig\.yaml: .*translation seems to be in millimetres"):
        check_units(cloud, camera)


def test_a_wide_map_around_the_camera_is_not_taken_for_millimetres():
    cloud, camera = street()
    check_units(replace(cloud, xyz=cloud.xyz * torch.tensor([30, 1, 1])), camera)


def test_intensity_on_another_scale_is_refused_but_retroreflectors_are_not():
    cloud, _ = street()
    reference = intensity_level(cloud)
    assert reference == pytest.approx(0.9, abs=0.03)
    cloud.intensity[::50] = 255
    check_intensity(intensity_level(cloud), reference, "scan.pcd")
    for factor in (255, 0.01):
        with pytest.raises(InputError, match=r"scan\.pcd: .*another scale.*intensity_scale"):
            check_intensity(intensity_level(replace(cloud, intensity=cloud.intensity * factor)), reference, "scan.pcd")
    assert intensity_level(replace(cloud, intensity=cloud.intensity * 0)) is None


def test_a_scan_with_no_valid_point_proves_nothing():
    cloud, camera = street()
    empty = replace(cloud, xyz=cloud.xyz * torch.nan)
    check_units(empty, camera)
    assert check_extrinsic(empty, camera, SIZE, "rig.yaml") and intensity_level(empty) is None
