"""Finding the ground, so that "up" and "height" mean the same for every rig."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from jointseg.owners import Owners

_REACH = 24  # metres around the camera within which the ground is taken to be a plane
_SIDE = 2 * _REACH
_TOLERANCES = (2.0, 1.0, 0.5, 0.3, 0.15, 0.1, 0.1)  # metres, narrowing as the fit settles


def level(points: Tensor, owners: Owners) -> Tensor:
    """Move (N, 3) points from the camera's frame to right, forward and up, with the ground under the camera at 0."""
    x, y, z = points.unbind(1)
    upright = torch.stack([x, z, -y], 1)
    a, b, c = _fit_planes(_lowest_per_cell(upright, owners)).unbind(1)
    one = torch.ones_like(a)
    up = normalize(torch.stack([-a, -b, one], 1))
    right = normalize(torch.stack([one, 0 * a, a], 1))
    axes = torch.stack([right, torch.linalg.cross(up, right), up], 2)
    levelled = upright @ axes[0] if owners.count == 1 else (upright[:, :, None] * owners.spread(axes)).sum(1)
    levelled[:, 2] -= owners.spread(c * up[:, 2])
    return levelled


def _lowest_per_cell(points: Tensor, owners: Owners) -> Tensor:
    """(B, M) the lowest height in each square metre, or inf. The rim's cells take what lies beyond."""
    x, y = (points[:, :2] + _REACH).clamp(0, _SIDE - 1).long().unbind(1)
    lowest = points.new_full((owners.count * _SIDE**2,), torch.inf)
    return lowest.scatter_reduce_(0, owners.place(x * _SIDE + y, _SIDE**2), points[:, 2], "amin").view(owners.count, -1)


def _fit_planes(lowest: Tensor) -> Tensor:
    """(B, 3) a, b, c of the plane z = a x + b y + c that each frame's (B, M) lowest heights rest on."""
    middles = torch.arange(_SIDE, device=lowest.device, dtype=lowest.dtype) + 0.5 - _REACH
    x, y = torch.cartesian_prod(middles, middles).unbind(1)
    design = torch.stack([x, y, torch.ones_like(x)])
    nearness = lowest.isfinite() / (1 + (x * x + y * y) / 100)
    heights = lowest.nan_to_num(0, 0, 0)
    prior = torch.eye(3, device=lowest.device, dtype=lowest.dtype)  # a level plane, where a few cells say nothing else
    prior[2] *= 1e-6
    weights = nearness
    for tolerance in _TOLERANCES:
        weighted = design * weights[:, None]
        planes = torch.linalg.solve_ex(weighted @ design.T + prior, weighted @ heights[:, :, None]).result[:, :, 0]
        residual = (heights - planes @ design) / tolerance
        # What stands on the ground loses its say faster than what dips below it.
        weights = nearness / (1 + (residual + residual.relu()).square()).square().clamp(max=1e4)
    return planes
