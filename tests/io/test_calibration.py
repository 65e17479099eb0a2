import json
import re

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from jointseg.errors import InputError
from jointseg.io import read_calibration
from jointseg.io.text import read_yaml

K = np.array([[700.0, 0, 600], [0, 710, 180], [0, 0, 1]])
D = np.array([-0.2, 0.05, 1e-3, -2e-5, 0.01])
SIZE = (375, 1242)
POINTS = np.random.default_rng(0).uniform([5, -3, -1], [40, 3, 1], (50, 3))
INTRINSICS = "intrinsics: {fx: 700, fy: 710, cx: 600, cy: 180}\n"


def pose(rotation, translation=(0, 0, 0)):
    return np.block([[rotation, np.array(translation)[:, None]], [np.zeros(3), 1]])


TURN = Rotation.from_rotvec([0.01, -0.02, 0.015]).as_matrix()
TR = pose(TURN.T @ [[0, -1, 0], [0, 0, -1], [1, 0, 0]], (0.02, -0.08, -0.27))
P2, P3 = (K @ pose(np.eye(3), (x, 0.001, 0.003))[:3] for x in (0.06, -0.47))


def lines(separator=": ", **entries):
    return "".join(f"{key}{separator}{' '.join(map(str, np.ravel(value)))}\n" for key, value in entries.items())


def by_matrix(projection):
    image = np.c_[POINTS, np.ones(len(POINTS))] @ projection.T
    return image[:, :2] / image[:, 2:]


def by_opencv(extrinsic=TR, distortion=D):
    moved = POINTS @ extrinsic[:3, :3].T + extrinsic[:3, 3]
    return cv2.projectPoints(moved, np.zeros(3), np.zeros(3), K, distortion)[0][:, 0]


def assert_projects(camera, expected):
    np.testing.assert_allclose(camera.project(POINTS, SIZE).pixels, expected, atol=0.001)


@pytest.fixture
def read(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / f"calib{index}" for index in range(len(texts))]  # no suffix: content decides
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_calibration(*paths, **options)

    return read


EXTRINSIC = yaml.dump({"camera_from_lidar": {"matrix": TR.tolist()}})
OWN = f"{INTRINSICS}distortion: {{model: plumb_bob, coefficients: [-0.2, 0.05, 1e-3, -2e-5, 0.01]}}\n{EXTRINSIC}"
RAW = (
    "calib_time: 09-Jan-2012 13:57:47\n"
    + lines(R_rect_00=TURN, R_rect_02=TURN.T, P_rect_02=P2, P_rect_03=P3, S_rect_02=SIZE[::-1])
    + lines(K_02=K, D_02=D, R_02=TURN, T_02=(0.06, 0, 0), S_02=SIZE[::-1]),
    "calib_time: 15-Mar-2012 11:37:16\n" + lines(R=TR[:3, :3], T=TR[:3, 3], delta_f=(0, 0)),
)
KITTI = {
    "object": [lines(P2=P2, P3=P3, R0_rect=TURN, Tr_velo_to_cam=TR[:3], Tr_imu_to_velo=np.eye(4)[:3])],
    "road": [lines(P2=P2, P3=P3, R0_rect=TURN, Tr_velo_to_cam=TR[:3], Tr_cam_to_road=np.eye(4)[:3])],
    "odometry": [lines(P0=P3, P2=P2, P3=P3, Tr=(pose(TURN) @ TR)[:3])],
    "tracking": [lines(P2=P2, P3=P3) + lines(" ", R_rect=TURN, Tr_velo_cam=TR[:3], Tr_imu_velo=np.eye(4)[:3])],
    "raw": RAW,
}
ROS = {
    "image_width": 1242,
    "image_height": 375,
    "camera_matrix": {"rows": 3, "cols": 3, "data": K.ravel().tolist()},
    "distortion_model": "plumb_bob",
    "distortion_coefficients": {"rows": 1, "cols": 5, "data": D.tolist()},
    "rectification_matrix": {"rows": 3, "cols": 3, "data": TURN.ravel().tolist()},
    "projection_matrix": {"rows": 3, "cols": 4, "data": [650, 0, 610, -300, 0, 660, 170, 0, 0, 0, 1, 0]},
}
KALIBR = {"camera_model": "pinhole", "intrinsics": [700, 710, 600, 180], "resolution": [1242, 375]}


@pytest.mark.parametrize("spelling", KITTI)
def test_every_kitti_spelling_projects_as_p_times_r_rect_times_tr(read, spelling):
    assert_projects(read(*KITTI[spelling]), by_matrix(P2 @ pose(TURN) @ TR))
    assert_projects(read(*KITTI[spelling], camera="P3"), by_matrix(P3 @ pose(TURN) @ TR))


def test_kitti_raw_images_use_the_unrectified_camera(read):
    assert_projects(read(*RAW, rectified=False), by_opencv(pose(TURN, (0.06, 0, 0)) @ TR))


def test_kitti_without_p2_says_which_camera_it_takes(read):
    with pytest.warns(UserWarning, match="no P2, so P0"):
        assert_projects(read(lines(P0=P2, P1=P3, Tr=TR[:3])), by_matrix(P2 @ TR))


def test_a_missing_tr_is_an_error_only_when_points_are_moved(read):
    camera = read(lines(P2=P2))
    with pytest.raises(InputError, match=r"calib0: there is no extrinsic \(KITTI's `Tr`\).*points_frame: camera"):
        camera.project(POINTS, SIZE)


@pytest.mark.parametrize("seed", range(12))
def test_our_transforms_mean_what_their_keys_say(read, seed):
    rng = np.random.default_rng(seed)
    rotation, translation = Rotation.from_rotvec(rng.normal(size=3)), rng.normal(size=3)
    x, y, z, w = rotation.as_quat().tolist()
    matrix = pose(rotation.as_matrix(), translation)
    written = [
        {"translation": translation.tolist(), "quaternion_xyzw": [x, y, z, w]},
        {"translation": translation.tolist(), "quaternion_wxyz": [w, x, y, z]},
        {"matrix": matrix.tolist()},
        {"matrix": matrix[:3].ravel().tolist()},
    ][seed % 4]
    for key, expected in (("camera_from_lidar", matrix), ("lidar_from_camera", np.linalg.inv(matrix))):
        np.testing.assert_allclose(read(INTRINSICS + yaml.dump({key: written})).camera_from_lidar, expected, atol=1e-9)


def test_ros_raw_and_rectified_images_agree_with_opencv(read):
    assert_projects(read(yaml.dump(ROS), EXTRINSIC), by_opencv())
    assert_projects(read(yaml.dump(ROS) + EXTRINSIC), by_opencv())
    projection = np.reshape(ROS["projection_matrix"]["data"], (3, 4)).astype(float)
    rectified = cv2.undistortPoints(by_opencv()[:, None], K, D, R=TURN, P=projection)[:, 0]
    assert_projects(read(yaml.dump(ROS), EXTRINSIC, rectified=True), rectified)


def test_a_dumped_ros_message_with_a_rational_lens(read):
    d = [*D.tolist(), 0.1, 0.02, 0.003]
    message = {"height": 375, "width": 1242, "distortion_model": "rational_polynomial", "D": d, "K": K.ravel().tolist()}
    camera = read(yaml.dump(message | {"roi": {"width": 0, "height": 0}}) + "---\n", EXTRINSIC)
    assert camera.image_size == SIZE
    assert_projects(camera, by_opencv(distortion=np.array(d)))


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
@pytest.mark.parametrize("keys", [("camera_matrix", "distortion_coefficients"), ("CameraMat", "DistCoeff"), "KD"])
def test_what_opencv_writes_is_read(read, suffix, keys):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write(keys[0], K)
    storage.write(keys[1], np.pad(D, (0, 9))[None])
    storage.write("CameraExtrinsicMat", np.linalg.inv(TR))
    assert_projects(read(storage.releaseAndGetString()), by_opencv())


def test_opencv_scalars_and_the_fisheye_flag(read):
    scalars = {"fx": 700, "fy": 710, "cx": 600, "cy": 180} | dict(zip(["k1", "k2", "p1", "p2", "k3"], D, strict=True))
    text = "%YAML:1.0\n" + "".join(f"Camera.{key}: {value}\n" for key, value in scalars.items())
    assert_projects(read(text, EXTRINSIC), by_opencv())
    assert read(yaml.dump({"K": K.tolist(), "D": [0.1, 0, 0, 0], "fisheye_model": 1})).lens == "equidistant"


def test_kalibr_gives_the_chosen_cameras_lens_and_never_the_imu_as_a_scanner(read):
    cameras = {
        name: KALIBR | {"distortion_model": model, "distortion_coeffs": [0.1, 0.2, 0.3, 0.4], "T_cam_imu": TR.tolist()}
        for name, model in (("cam0", "radtan"), ("cam1", "equidistant"))
    }
    first, second = read(yaml.dump(cameras)), read(yaml.dump(cameras), camera="cam1")
    assert (first.lens, first.distortion, first.image_size) == ("plumb_bob", (0.1, 0.2, 0.3, 0.4, 0), SIZE)
    assert (second.lens, second.camera_from_lidar) == ("equidistant", None)
    np.testing.assert_array_equal(second.intrinsics, K)


def test_opencalib_text_and_json_in_either_direction(read):
    assert_projects(read(lines(K=K, D=D, T=TR[:3])), by_opencv())
    intrinsic = json.dumps({"a": {"param": {"cam_K": {"data": K.tolist()}, "cam_dist": {"data": [D.tolist()]}}}})
    for source, target, matrix in (("top_lidar", "camera", TR), ("camera", "top_lidar", np.linalg.inv(TR))):
        root = {
            "sensor_name": source,
            "target_sensor_name": target,
            "param": {"sensor_calib": {"data": matrix.tolist()}},
        }
        assert_projects(read(intrinsic, json.dumps({"b": root}, indent="\t")), by_opencv())


def test_rectified_images_have_no_distortion(read):
    assert_projects(read(OWN, rectified=True), by_opencv(distortion=np.zeros(5)))


@pytest.mark.parametrize("text", [OWN, lines(K=K, D=D, T=TR[:3])], ids=["yaml", "lines"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n# my rig\n" + text.replace("\n", " \n\n"),
        str.upper,
        str.lower,
    ],
)
def test_ways_of_saving_give_the_same_camera(read, text, save):
    assert_projects(read(save(text)), by_opencv())


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([""], "not a KITTI, ROS"),
        ([OWN.encode("utf-16")], "save it as UTF-8"),
        ([OWN + INTRINSICS], "'intrinsics' is given twice"),
        ([OWN.replace("distortion", "distorsion")], "unknown key `distorsion`"),
        ([OWN.replace("fy: 710, ", "")], "has no `fy`"),
        ([OWN.replace("fx: 700", "fx: wide")], "`fx` is wide"),
        ([OWN.replace("fx: 700", "fx: 0")], "focal length of 0"),
        ([OWN.replace("plumb_bob", "equidistant")], "5 coefficients, but the equidistant model takes 4"),
        ([OWN.replace("plumb_bob", "fov")], "'fov' is not supported"),
        ([OWN + EXTRINSIC.replace("camera_from_lidar", "lidar_from_camera")], "keep one"),
        ([INTRINSICS + "camera_from_lidar: {translation: [0, 0, 1], quaternion: [0, 0, 0, 1]}"], "quaternion_xyzw"),
        ([INTRINSICS + "camera_from_lidar: {translation: [0, 0, 1], quaternion_xyzw: [1, 1, 0, 1]}"], "length 1.73"),
        ([EXTRINSIC], "no intrinsics"),
        ([OWN, INTRINSICS.replace("700", "701")], "disagree on the intrinsics"),
        ([lines(K=K.T, T=TR)], "transposed"),
        ([lines(K=K, T=TR.T)], "transposed"),
        ([lines(K=K, T=-TR[:3])], "not a rotation"),
        ([lines(P2=P2, Tr=TR[:3].ravel()[:11])], "`Tr` has 11 numbers"),
        ([lines(P2=P2, Tr_velo_to_cam=TR[:3])], "no `R0_rect`"),
        ([lines(P2=P2) + lines(P2=P3)], "`P2` is given twice"),
        ([yaml.dump({"cam0": KALIBR | {"camera_model": "omni"}})], "'omni' is not supported"),
        ([yaml.dump({"K": K.tolist(), "lens_distortion": D.tolist()})], "`lens_distortion` but no coefficients"),
        (["K: !!python/object/apply:os.getcwd []"], "constructor"),
    ],
)
def test_bad_calibrations_name_the_file_and_the_cause(read, texts, message):
    with pytest.raises(InputError, match=f"calib0.*{re.escape(message)}"):
        read(*texts)


def test_options_that_the_file_cannot_meet_are_refused(read, tmp_path):
    with pytest.raises(InputError, match="no camera P1; set `camera` to one of P2, P3"):
        read(*KITTI["object"], camera=1)
    with pytest.raises(InputError, match="rectified images only"):
        read(*KITTI["object"], rectified=False)
    with pytest.raises(InputError, match=r"absent\.yaml: cannot read it"):
        read_calibration(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    "text", [OWN, "".join(RAW[:1]), *KITTI["tracking"], yaml.dump(ROS), yaml.dump({"cam0": KALIBR})]
)
def test_a_damaged_calibration_is_read_or_refused_and_never_crashes(read, text):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(100):
        start = rng.integers(len(text))
        try:
            read(
                text[:start] + rng.choice([*":[]{}-,.e\n 0x", "", "null"]) + text[start + rng.choice([0, 1, 9, 999]) :]
            )
        except InputError as error:
            refused += 1
            assert "calib0" in str(error)
    assert refused > 10


def test_yaml_reads_exponents_as_numbers_and_allows_merges(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &base {scale: 1e-3, n: 1}\nb: {<<: *base, n: 2}\n")
    assert read_yaml(tmp_path / "a.yaml")["b"] == {"scale": 0.001, "n": 2}
