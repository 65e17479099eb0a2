import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from jointseg.errors import InputError
from jointseg.geometry.camera import Camera
from jointseg.geometry.lens import fold_radius
from jointseg.geometry.resection import fit_camera

SIZE = (720, 1280)
K = np.array([[800, 0, 650.5], [0, 790, 350.25], [0, 0, 1]])
LENSES = {
    "pinhole": (),
    "plumb_bob": (-0.28, 0.09, 0.002, -0.001, 0.01),
    "rational": (0.6, 0.1, 0.001, 0.002, 0.03, 0.9, 0.2, 0.05),
    "equidistant": (-0.03, 0.02, -0.01, 0.002),
}


def rig(lens="pinhole", seed=0, position=(0.1, -0.4, 0.3)):
    """A camera turned at random, and points in front of it, in the scanner's frame."""
    rng = np.random.default_rng(seed)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), position
    seen = np.c_[rng.uniform(-1, 1, (2000, 2)), np.ones(2000)] * rng.uniform(2, 60, (2000, 1))
    camera = Camera(torch.tensor(K), lens, LENSES[lens], torch.tensor(np.linalg.inv(pose)), SIZE)
    return camera, seen @ pose[:3, :3].T + pose[:3, 3], seen


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_lens_agrees_with_opencv(lens, dtype, device):
    camera, xyz, seen = rig(lens)
    project = cv2.fisheye.projectPoints if lens == "equidistant" else cv2.projectPoints
    expected = project(seen[:, None], np.zeros(3), np.zeros(3), K, np.array(LENSES[lens] or [0.0] * 4))[0][:, 0]
    result = camera.project(torch.tensor(xyz, dtype=dtype, device=device))
    np.testing.assert_allclose(result.pixels.cpu(), expected, atol=0.002)
    np.testing.assert_allclose(result.depth.cpu(), seen[:, 2], rtol=1e-5)
    assert result.in_image.tolist() == ((expected >= -0.5) & (expected < [1279.5, 719.5])).all(1).tolist()


@pytest.mark.parametrize("lens", LENSES)
def test_unprojecting_recovers_the_points(lens, device):
    camera, xyz, seen = rig(lens)
    pixels, depth, _ = camera.project(torch.tensor(xyz, device=device))
    np.testing.assert_allclose(camera.unproject(pixels, depth).cpu(), seen, atol=2e-3)


def test_points_behind_invalid_or_folded_back_are_not_in_the_image():
    extrinsic = torch.eye(4, dtype=torch.float64)
    extrinsic[2, 3] = 1  # so that (0, 0, 0) would land in the middle
    camera = Camera(torch.tensor(K), "plumb_bob", (-0.25, 0, 0, 0, 0), extrinsic, SIZE)
    xyz = np.array([[0, 0, 4], [0, 0, -4], [0, 0, 0], [np.nan, 0, 4], [0, 0, np.inf], [10, 0, 4]])
    result = camera.project(xyz)
    assert result.pixels[5].tolist() == pytest.approx([650.5, 350.25])  # r (1 - r^2 / 4) is 0 at r = 2
    assert result.in_image.tolist() == [True] + [False] * 5


def test_the_fold_is_where_the_radial_curve_first_stops_rising():
    rng = np.random.default_rng(0)
    radii = np.linspace(0, 3, 3001)
    rays = np.c_[radii, 0 * radii, 1 + 0 * radii][:, None]
    for lens, count in [("plumb_bob", 5), ("rational", 8), ("equidistant", 4)] * 10:
        coefficients = rng.normal(0, 0.2, count)
        project = cv2.fisheye.projectPoints if lens == "equidistant" else cv2.projectPoints
        if lens != "equidistant":
            coefficients[2:4] = 0
        curve = project(rays, np.zeros(3), np.zeros(3), np.eye(3), coefficients)[0][:, 0, 0]
        turn = radii[np.argmax(np.append(np.diff(curve) <= 0, True))]
        assert min(fold_radius(lens, tuple(coefficients)), 3) == pytest.approx(turn, abs=0.002)


def test_a_pole_that_a_zero_cancels_is_not_a_fold():
    # (1 - r^2 / 4) (1 - 5 r^2) / (1 - 5.0001 r^2)
    assert fold_radius("rational", (-5.25, 1.25, 0, 0, 0, -5.0001, 0, 0)) == pytest.approx((4 / 3) ** 0.5)


def test_a_pixel_that_no_ray_reaches_unprojects_to_nan():
    camera = Camera(torch.tensor(K), "plumb_bob", (-0.25, 0, 0, 0, 0))  # reaches a radius of 0.77
    points = camera.unproject(np.array([[650.5 + 800 * 0.75, 350.25], [650.5 + 800 * 0.8, 350.25]]), np.ones(2))
    assert points[0, 0] == pytest.approx(1) and points[1, 0].isnan()


def test_map_coordinates_keep_their_precision():
    camera, xyz, seen = rig(position=(637_000.0, 5_851_000.0, 400.0))
    np.testing.assert_allclose(camera.to_camera(xyz), seen, atol=1e-5)


def test_autocast_does_not_round_the_projection(device):
    camera, xyz, _ = rig()
    xyz = torch.tensor(xyz, dtype=torch.float32, device=device)
    with torch.autocast(device.type):
        pixels = camera.project(xyz).pixels
    assert pixels.equal(camera.project(xyz).pixels)


def test_resizing_follows_opencvs_pixel_centres_and_cropping_shifts():
    camera, xyz, _ = rig("plumb_bob")
    pixels = camera.project(xyz).pixels.numpy()
    columns = cv2.resize(np.arange(1280, dtype=np.float32)[None], (320, 1))[0]  # the old u of each new column
    smaller = camera.resized((360, 320)).project(xyz)
    inner = (pixels[:, 0] > 5) & (pixels[:, 0] < 1270)
    np.testing.assert_allclose(np.interp(smaller.pixels[inner, 0], range(320), columns), pixels[inner, 0], atol=0.01)
    np.testing.assert_allclose(camera.cropped(30, 70, (99, 99)).project(xyz).pixels, pixels - [70, 30], atol=0.001)


def test_another_image_size_is_refused_not_rescaled():
    camera, xyz, _ = rig()
    with pytest.raises(InputError, match=r"1280x720, but the image is 640x360.*resized, cropped or as_is"):
        camera.project(xyz, image_size=(360, 640))


@pytest.mark.parametrize("lens", LENSES)
def test_resection_sees_through_distortion_and_whole_pixels(lens):
    camera, xyz, _ = rig(lens)
    fitted = fit_camera(camera.project(xyz).pixels.round(), torch.tensor(xyz), SIZE)
    np.testing.assert_allclose(fitted.camera_from_lidar, camera.camera_from_lidar, atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_resection_recovers_the_camera_frame_despite_stray_rows(seed):
    camera, xyz, seen = rig(seed=seed, position=(637_000.0, 5_851_000.0, 400.0))
    pixels, xyz = camera.project(xyz).pixels, torch.tensor(xyz)
    pixels[:50], pixels[50:100], pixels[100:105], xyz[105:150] = -1, 0, 300, torch.nan
    fitted = fit_camera(pixels, xyz, SIZE)
    np.testing.assert_allclose(fitted.intrinsics, K, atol=0.05)
    np.testing.assert_allclose(fitted.to_camera(xyz)[150:], seen[150:], atol=0.01)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda uv, xyz: (uv[:5], xyz[:5]), "finding the camera takes 6"),
        (lambda uv, xyz: (uv, xyz * torch.tensor([1, 1, 0])), "one plane"),
        (lambda uv, xyz: (uv, xyz.flip(0)), "no camera takes"),
        (lambda uv, xyz: (uv.flip(1), xyz), "mirrored"),
        (lambda uv, xyz: (uv / 1280, xyz), "minute"),
    ],
)
def test_resection_refuses_what_determines_no_camera(spoil, message):
    camera, xyz, _ = rig()
    with pytest.raises(InputError, match=f"scan.txt: .*{message}"):
        fit_camera(*spoil(camera.project(xyz).pixels, torch.tensor(xyz)), SIZE, "scan.txt")
