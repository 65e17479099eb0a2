"""From a user's scan and calibration files to points in metres, and the camera that fits them."""

from dataclasses import replace
from pathlib import Path

import torch

from jointseg.datasets.description import Description
from jointseg.errors import InputError
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.resection import fit_camera
from jointseg.io import read_points
from jointseg.io.depth import points_from_image, read_depth_values

OFF_CENTRE = 0.2  # of the image's side; real principal points lie within a few hundredths of its centre
STREET_DEPTHS = (0.3, 300)  # metres: bounds on the median depth of an image
FIT_CHOICES = "say in dataset.yaml what happened to the images: `image_fit: resized`, `cropped` or `as_is`"


def fit_to_image(about: Description, camera: Camera, image: Path, size: Size) -> Camera:
    """The calibrated camera, adjusted to an image of `size` only as far as the user has said how."""
    calibrated, found = camera.image_size, f"{size[1]}x{size[0]}"
    if about.image_fit == "as_is" or calibrated == size:
        return replace(camera, image_size=size)
    if about.image_fit == "resized":
        return camera.resized(size)
    if about.crop_origin:
        top, left = about.crop_origin
        if calibrated and (top + size[0] > calibrated[0] or left + size[1] > calibrated[1]):
            raise InputError(
                f"{image}: a {found} crop from left {left}, top {top} overruns the calibration's image size of "
                f"{calibrated[1]}x{calibrated[0]}; correct `crop_origin` in dataset.yaml"
            )
        return camera.cropped(top, left, size)
    if calibrated:
        raise InputError(
            f"{camera.source}: it is for an image size of {calibrated[1]}x{calibrated[0]}, but there are images of "
            f"{found} in {image.parent}; {FIT_CHOICES}"
        )
    cx, cy = camera.intrinsics[:2, 2].tolist()
    if max(abs(cx / size[1] - 0.5), abs(cy / size[0] - 0.5)) > OFF_CENTRE:
        raise InputError(
            f"{camera.source}: its principal point ({cx:.0f}, {cy:.0f}) is far from the centre of the {found} images "
            f"in {image.parent}, so it seems to be for another image size; {FIT_CHOICES}"
        )
    return replace(camera, image_size=size)


def read_scan(
    about: Description, name: str, path: Path, camera: Camera | None, size: Size
) -> tuple[PointCloud, Camera]:
    """A frame's points, with a camera that has an extrinsic. `camera` is the calibrated one, if there is any."""
    if camera and (about.points is None or about.points_frame == "camera"):
        camera = replace(camera, camera_from_lidar=torch.eye(4, dtype=torch.float64))
    if about.points is None:
        camera = _complete(about, camera)
        return _read_depth(about, name, path, camera, size), camera
    cloud = read_points(path, about.point_columns)
    if about.point_scale != 1:
        cloud = replace(cloud, xyz=cloud.xyz * about.point_scale)
    if about.intensity_scale != 1 and cloud.intensity is not None:
        cloud = replace(cloud, intensity=cloud.intensity * about.intensity_scale)
    if cloud.pixels is not None and (camera is None or camera.camera_from_lidar is None):
        camera = fit_camera(cloud.pixels, cloud.xyz, size, path)
    return cloud, _complete(about, camera)


def _complete(about: Description, camera: Camera | None) -> Camera:
    if camera is None:
        raise InputError(f"{about.path}: the points need a camera; add `calibration: FILE`, unless they carry u and v")
    if camera.camera_from_lidar is None:
        raise InputError(
            f"{camera.source}: there is no extrinsic (KITTI's `Tr`) to move the points into the camera's frame; list a "
            "file with `camera_from_lidar` too, or set `points_frame: camera` in dataset.yaml if they are there already"
        )
    return camera


def _read_depth(about: Description, name: str, path: Path, camera: Camera, size: Size) -> PointCloud:
    values = read_depth_values(path, size)
    key, scale, unit = ("depth_scale", about.depth_scale, "metres")
    if about.disparity:
        key, scale, unit = ("disparity_scale", about.disparity_scale, "pixels")
    fix = f"set `{key}` in dataset.yaml to the {unit} that one stored unit means (1/256 in KITTI's files)"
    if scale is None and values.dtype.kind != "f":
        raise InputError(f"{about.path}: whole-numbered images do not say their unit; {fix}")
    cloud = points_from_image(values, scale or 1, camera, name, about.baseline if about.disparity else None)
    if len(cloud) and not STREET_DEPTHS[0] < (median := float(cloud.xyz[:, 2].nanmedian())) < STREET_DEPTHS[1]:
        fix += ", and give `baseline` in metres" if about.disparity else ", or 0.001 for millimetres"
        raise InputError(f"{path}: its median depth comes out as {median:,.2f} m, which is no street's; {fix}")
    return cloud
