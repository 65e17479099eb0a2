"""Which points the scanner sees and the camera cannot."""

import math

import torch
from torch import Tensor

from jointseg.geometry.windows import window_min

_CELL = 0.25  # degrees
_SIDEWAYS = 2  # cells: spinning scanners step about 0.2 degrees along a ring
_NEARER_BY = (0.12, 0.3)  # an occluder is nearer by this share of the range, plus these metres


def hidden(points: Tensor) -> Tensor:
    """(N,) true for the (N, 3) points, in the camera's frame, that lie behind a nearer surface.

    A point is hidden when clearly nearer points surround it on all four sides. Ground at a grazing angle
    has nearer points only below, and a wall beside a pole only to one side, so both stay visible.
    """
    if not len(points):
        return points.new_zeros(0, dtype=torch.bool)
    x, y, z = points.T.contiguous()
    flat = torch.hypot(x, z)
    distance = torch.hypot(flat, y)
    rows, columns = _cells(torch.atan2(y, flat)), _cells(torch.atan2(x, z))
    height, width = (torch.stack([rows.max(), columns.max()]) + 1).tolist()
    cell = rows * width + columns
    nearest = distance.new_full((height * width,), torch.inf).scatter_reduce(0, cell, distance, "amin")
    nearest = nearest.view(height, width)

    reach = _ring_gap(nearest.isfinite())
    halves = window_min(nearest, 0, reach, 0), window_min(nearest, 0, 0, reach)
    quadrants = [window_min(half, 1, *side) for half in halves for side in ((_SIDEWAYS, 0), (0, _SIDEWAYS))]
    occluder = torch.stack(quadrants).amax(0).flatten()[cell]
    share, metres = _NEARER_BY
    return occluder < distance * (1 - share) - metres


def _cells(radians: Tensor) -> Tensor:
    cells = (radians / math.radians(_CELL)).floor().long()
    return cells - cells.min()


def _ring_gap(occupied: Tensor) -> int:
    """How many cells to look up and down so as to meet the scanner's next ring, from an (H, W) occupancy."""
    below_top = occupied.cumsum(0) > 0
    above_bottom = occupied.flip(0).cumsum(0).flip(0) > 0
    gap = (below_top & above_bottom).sum() / occupied.sum()
    return min(math.ceil(1.3 * float(gap)), 12)
