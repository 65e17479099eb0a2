"""Finding the ground, so that "up" and "height" mean the same for every rig."""

import torch
from torch import Tensor

_REACH = 24  # metres around the camera within which the ground is taken to be a plane
_TOLERANCES = (2.0, 1.0, 0.5, 0.3, 0.15, 0.1, 0.1)  # metres, narrowing as the fit settles


def level(points: Tensor) -> Tensor:
    """Move (N, 3) points from the camera's frame to right, forward and up, with the ground under the camera at 0."""
    upright = points @ points.new_tensor([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    plane = _fit_plane(_lowest_per_cell(upright))
    up = torch.nn.functional.normalize(torch.cat([-plane[:2], plane.new_ones(1)]), dim=0)
    right = torch.nn.functional.normalize(torch.linalg.cross(up.new_tensor([0, 1, 0]), up), dim=0)
    levelled = upright @ torch.stack([right, torch.linalg.cross(up, right), up], 1)
    levelled[:, 2] -= plane[2] * up[2]
    return levelled


def _lowest_per_cell(points: Tensor) -> Tensor:
    """(M, 3) the centre and lowest height of each occupied square metre, or of the rim cell for what lies beyond."""
    side = 2 * _REACH
    x, y = (points[:, :2] + _REACH).clamp(0, side - 1).long().unbind(1)
    lowest = points.new_full((side * side,), torch.inf).scatter_reduce(0, x * side + y, points[:, 2], "amin")
    cells = lowest.isfinite().nonzero()[:, 0]
    return torch.stack([cells // side + 0.5 - _REACH, cells % side + 0.5 - _REACH, lowest[cells]], 1)


def _fit_plane(cells: Tensor) -> Tensor:
    """a, b, c of the plane z = a x + b y + c that the (M, 3) cells rest on."""
    design = torch.cat([cells[:, :2], torch.ones_like(cells[:, :1])], 1)
    nearness = 1 / (1 + cells[:, :2].square().sum(1) / 100)
    prior = torch.diag(cells.new_tensor([1.0, 1.0, 1e-6]))  # a level plane, where a few cells say nothing else
    weights = nearness
    for tolerance in _TOLERANCES:
        weighted = design.T * weights
        plane = torch.linalg.solve_ex(weighted @ design + prior, weighted @ cells[:, 2]).result
        residual = (cells[:, 2] - design @ plane) / tolerance
        # What stands on the ground loses its say faster than what dips below it.
        weights = nearness / (1 + torch.where(residual > 0, 4.0, 1.0) * residual.square()).square().clamp(max=1e4)
    return plane
