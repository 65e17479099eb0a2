"""The camera of points that come already projected, so that none of their axes has to be assumed."""

import numpy as np
import torch
from torch import Tensor

from jointseg.errors import InputError
from jointseg.geometry.camera import Camera, Size
from jointseg.geometry.cloud import PointCloud
from jointseg.geometry.lens import distort

_FEWEST_POINTS = 6
_FEWEST_FOR_A_LENS = 100
_SAMPLE = 500
_FLAT = 0.005  # thickness over extent
_EXACT = 0.5  # pixels: what rounding u and v leaves
_TOLERANCE = 0.03  # of the image's diagonal: room for a lens's distortion


def fit_camera(pixels: Tensor, xyz: Tensor, image_size: Size, source: object = "the projected points") -> Camera:
    """The camera that best takes (P, 3) points to their (P, 2) pixels u, v. Invalid rows are passed over.

    It gives the points a camera frame. `pixels` remain the better guide to where they land.
    """
    height, width = image_size
    u, v = pixels.unbind(1)
    inside = (u >= -0.5) & (u < width - 0.5) & (v >= -0.5) & (v < height - 0.5) & ((u != 0) | (v != 0))
    rows = (inside & PointCloud(xyz).valid).nonzero()[:, 0]
    if len(rows) < _FEWEST_POINTS:
        raise InputError(
            f"{source}: only {len(rows)} points have u, v inside the {width}x{height} image, and finding the camera "
            f"takes {_FEWEST_POINTS}; check the order in `point_columns`, and that u and v are in pixels"
        )
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]]
    uv, points = (each[rows].double().numpy(force=True) for each in (pixels, xyz))
    centre = points.mean(0)
    points = points - centre
    if _is_flat(points) or _is_flat(uv - uv.mean(0)):
        raise InputError(
            f"{source}: the points lie on one plane or line, which does not determine a camera; give a `calibration`"
        )

    projection, error = _fit(uv, points, np.ones(len(uv), bool))
    close = error <= 3 * np.median(error)
    if close.sum() > 2 * _FEWEST_POINTS and not _is_flat(points[close] - points[close].mean(0)):
        projection, error = _fit(uv, points, close)
    if not np.median(error) < _TOLERANCE * np.hypot(height, width):
        raise InputError(
            f"{source}: no camera takes these x, y, z to these u, v (the best is {np.median(error):.0f} pixels off); "
            "check the order in `point_columns`, or give a `calibration`"
        )
    intrinsics, rotation, translation = _decompose(projection)
    if np.linalg.det(rotation) < 0 or min(intrinsics[0, 0], intrinsics[1, 1]) < 0.02 * min(height, width):
        raise InputError(
            f"{source}: only a mirrored or minute camera fits these points; give u as the pixel column from the left, "
            "v as the pixel row from the top, and x, y, z right-handed"
        )
    distortion: tuple[float, ...] = ()
    if len(points) >= _FEWEST_FOR_A_LENS and np.median(error) > _EXACT:
        refined, refined_error = _with_lens(uv, points, intrinsics, rotation, translation)
        if np.median(refined_error) < 0.8 * np.median(error):  # or else it has only fitted noise
            intrinsics, rotation, translation, distortion = refined
    extrinsic = np.block([[rotation, (translation - rotation @ centre)[:, None]], [np.zeros(3), 1]])
    lens = "plumb_bob" if distortion else "pinhole"
    return Camera(torch.tensor(intrinsics), lens, distortion, torch.tensor(extrinsic), image_size, str(source))


def _is_flat(centred: np.ndarray) -> bool:
    """Whether (P, D) centred points fill fewer than D dimensions."""
    extents = np.linalg.svd(centred, compute_uv=False)
    return bool(extents[-1] <= _FLAT * extents[0])


def _fit(uv: np.ndarray, points: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direct linear transform: a (3, 4) projection from the `used` rows of (P, 2) and (P, 3), and (P,) errors."""
    middle, spread, reach = uv.mean(0), uv.std(0).mean(), points.std()
    u, v = ((uv - middle) / spread).T[:, :, None]
    rays = np.c_[points / reach, np.ones(len(points))]
    equations = np.block([[rays, 0 * rays, -u * rays], [0 * rays, rays, -v * rays]])[np.tile(used, 2)]
    solution = np.linalg.eigh(equations.T @ equations)[1][:, 0].reshape(3, 4)
    solution *= np.sign(np.median(rays @ solution[2]))  # so that the points are in front
    solution = np.array([[spread, 0, middle[0]], [0, spread, middle[1]], [0, 0, 1]]) @ solution
    image = rays @ solution.T
    return solution / [reach, reach, reach, 1], np.linalg.norm(image[:, :2] / image[:, 2:] - uv, axis=1)


def _decompose(projection: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(3, 4) K [R | t] -> K with a positive diagonal, R and t."""
    orthogonal, triangle = np.linalg.qr(projection[::-1, :3].T)  # RQ is QR with the rows reversed
    signs = np.sign(triangle.diagonal())[::-1]
    intrinsics, rotation = triangle.T[::-1, ::-1] * signs, signs[:, None] * orthogonal.T[::-1]
    return intrinsics / intrinsics[2, 2], rotation, np.linalg.lstsq(intrinsics, projection[:, 3])[0]


def _with_lens(
    uv: np.ndarray, points: np.ndarray, intrinsics: np.ndarray, rotation: np.ndarray, translation: np.ndarray
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray, tuple[float, ...]], np.ndarray]:
    """Refine a pinhole fit to (P, 2) and (P, 3): new K, R, t and plumb-bob coefficients, and the (P,) errors.

    A pinhole imitates distortion by tilting, which puts the ground off by several degrees.
    """
    from scipy.optimize import least_squares
    from scipy.spatial.transform import Rotation

    def unpack(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[float, ...]]:
        (fx, fy, cx, cy), turn, shift, coefficients = np.split(values, [4, 7, 10])
        turned = Rotation.from_rotvec(turn).as_matrix()
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return matrix, turned @ rotation, turned @ translation + shift, tuple(coefficients.tolist())

    def residuals(values: np.ndarray) -> np.ndarray:
        matrix, turn, shift, coefficients = unpack(values)
        x, y, z = torch.from_numpy(turn @ points.T + shift[:, None])
        rays = np.stack([each.numpy() for each in distort(x / z, y / z, "plumb_bob", coefficients)], axis=1)
        return (rays * matrix.diagonal()[:2] + matrix[:2, 2] - uv).ravel()

    start = np.r_[intrinsics.diagonal()[:2], intrinsics[:2, 2], np.zeros(11)]
    best = least_squares(residuals, start, x_scale="jac", loss="soft_l1", f_scale=3, max_nfev=30, ftol=1e-3)
    return unpack(best.x), np.linalg.norm(best.fun.reshape(-1, 2), axis=1)
