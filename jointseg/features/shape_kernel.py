"""`local_shape` on the CPU. It takes the same steps as the definition in shape.py, one point at a time."""

import math

import numpy as np

from jointseg.kernels import kernel

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _unit(x: float, y: float, z: float) -> Vector:
    scale = 1 / math.sqrt(x * x + y * y + z * z)
    return x * scale, y * scale, z * scale


@kernel
def _form(left: Vector, matrix: Matrix, right: Vector) -> float:
    return _dot(left, (_dot(matrix[0], right), _dot(matrix[1], right), _dot(matrix[2], right)))


@kernel
def _covariance(points: np.ndarray, rows: np.ndarray) -> Matrix:
    # Measured from one of the points, so that sums of squares stay small.
    x0, y0, z0 = np.float64(points[rows[0], 0]), np.float64(points[rows[0], 1]), np.float64(points[rows[0], 2])
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for i in range(1, len(rows)):
        row = np.uint64(rows[i])
        x, y, z = points[row, 0] - x0, points[row, 1] - y0, points[row, 2] - z0
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
    each = 1 / len(rows)
    sx, sy, sz = sx * each, sy * each, sz * each
    xy, xz, yz = xy * each - sx * sy, xz * each - sx * sz, yz * each - sy * sz
    return (xx * each - sx * sx, xy, xz), (xy, yy * each - sy * sy, yz), (xz, yz, zz * each - sz * sz)


@kernel
def _axis_apart(covariance: Matrix) -> tuple[Vector, bool]:
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = covariance
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    scale = 1 / (math.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3) + 1e-100)
    xx, xy, xz, yy, yz, zz = xx * scale, xy * scale, xz * scale, yy * scale, yz * scale, zz * scale
    determinant = _dot((xx, xy, xz), _cross((xy, yy, yz), (xz, yz, zz)))
    root = 1.7365 + 0.134 * abs(determinant)  # within 0.005, so two Newton steps beat the trigonometric form
    for _step in range(2):
        root = (2 * root * root * root + abs(determinant)) / (3 * root * root - 3)
    root = root if determinant >= 0 else -root
    first, second, third = (xx - root, xy, xz), (xy, yy - root, yz), (xz, yz, zz - root)
    axis = _cross(first, second)
    for other in (_cross(second, third), _cross(third, first)):
        axis = other if _dot(other, other) > _dot(axis, axis) else axis
    return _unit(axis[0], axis[1], axis[2]), determinant >= 0


@kernel
def principal_axes(start: int, stop: int, points: np.ndarray, neighbours: np.ndarray, results: np.ndarray) -> None:
    """Fill (3, Q, 3) `results` with spread, normal and direction, from (N, 3) points and (Q, k) neighbours."""
    for query in range(start, stop):
        covariance = _covariance(points, neighbours[query])
        apart, is_longest = _axis_apart(covariance)
        x, y, z = apart
        u = _unit(-y, x, 0.0) if abs(x) > abs(z) else _unit(0.0, -z, y)
        v = _cross(apart, u)
        uu, uv, vv = _form(u, covariance, u), _form(u, covariance, v), _form(v, covariance, v)
        middle, lean = (uu + vv) / 2, (uu - vv) / 2
        radius = math.sqrt(lean * lean + uv * uv) + 1e-100
        cos, sin = (radius + lean, uv) if lean > 0 else (uv, radius - lean)
        major = _unit(cos * u[0] + sin * v[0], cos * u[1] + sin * v[1], cos * u[2] + sin * v[2])

        alone = _form(apart, covariance, apart)
        if is_longest:
            variances, normal, direction = (alone, middle + radius, middle - radius), _cross(apart, major), apart
        else:
            variances, normal, direction = (middle + radius, middle - radius, alone), apart, major
        for axis in range(3):
            results[0, query, axis] = math.sqrt(max(variances[axis], 0.0))
            results[1, query, axis] = normal[axis]
            results[2, query, axis] = direction[axis]
