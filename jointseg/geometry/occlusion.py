"""Which points the scanner sees and the camera cannot."""

import math

import torch
from torch import Tensor

from jointseg.geometry.windows import window_min
from jointseg.owners import Owners

_CELL = 0.25  # degrees
_SIDEWAYS = 2  # cells: spinning scanners step about 0.2 degrees along a ring
_NEARER_BY = (0.12, 0.3)  # an occluder is nearer by this share of the range, plus these metres


def hidden(points: Tensor, owners: Owners) -> Tensor:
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
    cell = owners.place(rows * width + columns, height * width)
    nearest = distance.new_full((owners.count * height * width,), torch.inf).scatter_reduce_(0, cell, distance, "amin")
    nearest = nearest.view(-1, height, width)

    reaches, surrounding = _ring_gaps(nearest.isfinite()), nearest
    for reach in set(reaches.tolist()):  # one, unless the scanners differ
        halves = window_min(nearest, -2, reach, 0), window_min(nearest, -2, 0, reach)
        quadrants = [window_min(half, -1, *side) for half in halves for side in ((_SIDEWAYS, 0), (0, _SIDEWAYS))]
        surrounding = torch.where(reaches[:, None, None] == reach, torch.stack(quadrants).amax(0), surrounding)
    share, metres = _NEARER_BY
    return surrounding.flatten()[cell] < distance * (1 - share) - metres


def _cells(radians: Tensor) -> Tensor:
    cells = (radians / math.radians(_CELL)).floor().long()
    return cells - cells.min()


def _ring_gaps(occupied: Tensor) -> Tensor:
    """(B,) how many cells to look up and down so as to meet the scanner's next ring, from (B, H, W) occupancies."""
    below_top = occupied.cumsum(1) > 0
    above_bottom = occupied.flip(1).cumsum(1).flip(1) > 0
    gaps = (below_top & above_bottom).sum((1, 2)) / occupied.sum((1, 2)).clamp(min=1)
    return (1.3 * gaps).ceil().clamp(max=12).long()
