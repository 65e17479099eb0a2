"""The shape of each point's neighbourhood, from the principal axes of its covariance."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from jointseg.features.shape_kernel import principal_axes
from jointseg.kernels import spread


class Shape(NamedTuple):
    spread: Tensor  # (Q, 3) standard deviation along each principal axis, descending
    normal: Tensor  # (Q, 3) the axis of least spread: a unit vector of either sign
    direction: Tensor  # (Q, 3) the axis of most spread, likewise


def local_shape(points: Tensor, neighbours: Tensor) -> Shape:
    """The shape of each set of (N, 3) float32 points that a row of (Q, k) `neighbours` lists."""
    if len(neighbours) and not neighbours.shape[1]:
        raise ValueError("a shape needs at least one neighbour")
    if not points.is_cpu:
        return local_shape_in_torch(points, neighbours)
    results = torch.empty(3, len(neighbours), 3, dtype=torch.float32)
    spread(
        principal_axes, len(neighbours), points.contiguous().numpy(), neighbours.contiguous().numpy(), results.numpy()
    )
    return Shape(*results)


def local_shape_in_torch(points: Tensor, neighbours: Tensor) -> Shape:
    """The definition of `local_shape`, for any device."""
    offsets = points[neighbours].double()
    offsets = offsets - offsets.mean(1, keepdim=True)
    covariance = offsets.mT @ offsets / neighbours.shape[1]

    # Closed forms lose accuracy where two eigenvalues meet, so only the one that stands apart is found that way.
    # The other two come from a rotation in the plane across its axis, which is always well behaved.
    apart, is_longest = _axis_apart(covariance)
    x, y, z = apart.unbind(1)
    zero = torch.zeros_like(x)
    u = normalize(
        torch.where((x.abs() > z.abs())[:, None], torch.stack([-y, x, zero], 1), torch.stack([zero, -z, y], 1))
    )
    v = torch.linalg.cross(apart, u)
    angle = torch.atan2(2 * _form(u, covariance, v), _form(u, covariance, u) - _form(v, covariance, v))[:, None] / 2
    major, minor = angle.cos() * u + angle.sin() * v, angle.cos() * v - angle.sin() * u

    variances = torch.stack([_form(axis, covariance, axis) for axis in (apart, major, minor)], 1)
    return Shape(
        spread=variances.clamp(min=0).sqrt().sort(descending=True).values.float(),
        normal=torch.where(is_longest[:, None], minor, apart).float(),
        direction=torch.where(is_longest[:, None], apart, major).float(),
    )


def _axis_apart(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The (Q, 3) axis whose variance is furthest from the other two, and (Q,) whether it is the largest."""
    identity = torch.eye(3, dtype=covariance.dtype, device=covariance.device)
    traceless = covariance - covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] * identity
    scaled = traceless / (traceless.square().sum((1, 2), keepdim=True) / 6).sqrt().clamp(min=1e-100)
    determinant = (scaled[:, 0] * torch.linalg.cross(scaled[:, 1], scaled[:, 2])).sum(1)
    is_longest = determinant >= 0
    root = 2 * ((determinant.abs() / 2).clamp(max=1).acos() / 3).cos()  # of t^3 - 3 t = |determinant|
    singular = scaled - torch.where(is_longest, root, -root)[:, None, None] * identity
    adjugate = torch.linalg.cross(singular.roll(1, 1), singular.roll(2, 1))  # every row lies along the axis
    longest_row = adjugate.square().sum(2).argmax(1)
    return normalize(adjugate.take_along_dim(longest_row[:, None, None], 1)[:, 0]), is_longest


def _form(left: Tensor, matrix: Tensor, right: Tensor) -> Tensor:
    """(Q,) left^T matrix right, from (Q, 3), (Q, 3, 3) and (Q, 3)."""
    return (left[:, :, None] * matrix * right[:, None, :]).sum((1, 2))
