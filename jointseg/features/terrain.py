"""What the street looks like from above: local ground, what stands on it, and kerbs."""

import torch
from torch import Tensor

from jointseg.features.scales import signed_log
from jointseg.geometry.windows import square_min, window_min
from jointseg.owners import Owners
from jointseg.pooling import pool

CELL = 0.5  # metres
REACH = 60  # metres; what lies beyond shares the rim's cells
LANE = 1.5  # metres to each side of the camera


def terrain_features(xyz: Tensor, normal: Tensor, material: Tensor, owners: Owners) -> Tensor:
    """(N, 13 + M) for (N, 3) levelled points with their (N, 3) normals.

    Args:
        material: (N, M) properties, such as roughness, to compare with those of the lane that the camera is in.
    """
    z = xyz[:, 2].contiguous()
    cells = (xyz[:, :2].clamp(-REACH, REACH) / CELL).floor().long().T.contiguous()
    first = cells.amin(1).clamp(max=0)  # the grid always holds the line x = 0
    across, along = cells - first[:, None]
    middle, _, width, length = torch.cat([-first, cells.amax(1).clamp(min=0) - first + 1]).tolist()
    cell = owners.place(across * length + along, width * length)

    def least(values: Tensor) -> Tensor:
        grid = z.new_full((owners.count * width * length,), torch.inf)
        return grid.scatter_reduce_(0, cell, values, "amin").view(-1, width, length)

    def at(grid: Tensor) -> Tensor:
        return grid.flatten().index_select(0, cell)

    low, minus_high = least(z), least(-z)
    ground_grid = square_min(low, 5)
    ground, top_nearby = at(ground_grid), -at(square_min(minus_high, 1))

    # Walking outwards from the camera's line, a kerb or a wall marks everything behind it.
    def outward_max(grid: Tensor) -> Tensor:
        grid = -window_min(-grid, -1, 2, 2)  # scan lines leave gaps along the street
        return at(torch.cat([grid[:, :middle].flip(1).cummax(1).values.flip(1), grid[:, middle:].cummax(1).values], 1))

    clearance = low - ground_grid  # inf or NaN in an empty cell, which fails both tests below
    step = torch.where(clearance < 0.4, (low - window_min(low, -2, 1, 1)).clamp(max=0.3), 0)
    obstacle = torch.where(clearance < 1.5, (-minus_high - ground_grid).clamp(max=1.5), 0)

    in_lane = (xyz[:, 0].abs() < LANE) & (z - ground < 0.15) & (normal[:, 2].abs() > 0.9)
    own = torch.cat([z[:, None], material], 1)
    from_lane = own - _profile(own, in_lane, along, length, owners)

    lengths_and_units = [
        (z - at(square_min(low, 1)), 0.03),  # above the ground within a metre
        (z - ground, 0.05),  # and within three
        (at(low) - ground, 0.05),  # free space beneath
        (-at(minus_high) - z, 0.05),  # below the top of its own cell
        (top_nearby - z, 0.05),
        (top_nearby - ground, 0.2),  # height of the thing that it is part of
        (-at(square_min(minus_high, 4)) - ground, 0.2),
        (outward_max(step), 0.02),
        (outward_max(obstacle), 0.5),
        (z + outward_max(-low), 0.03),  # above the lowest ground on the way out
        (from_lane[:, 0], 0.03),
        (xyz[:, 0].abs(), 1.0),
        (z, 0.05),
    ]
    lengths, units = zip(*lengths_and_units, strict=True)
    return torch.cat([signed_log(torch.stack(lengths), z.new_tensor(units)[:, None]).T, from_lane[:, 1:]], 1)


def _profile(values: Tensor, chosen: Tensor, along: Tensor, length: int, owners: Owners) -> Tensor:
    """(N, C) the mean of the (N,) `chosen` rows of (N, C) values, smoothed along the street, beside each point."""
    rows = chosen.nonzero()[:, 0]
    along = owners.place(along, length)
    sums = pool(torch.cat([values[rows], values.new_ones(len(rows), 1)], 1), along[rows], owners.count * length, "sum")
    places = torch.arange(length, device=values.device)
    # Long tails, so that the lane's last visible stretch stands for everything beyond it.
    closeness = (1 + ((places[:, None] - places) / 4).square()).square().reciprocal()
    smoothed = (closeness @ sums.unflatten(0, (-1, length))).flatten(0, 1)
    return (smoothed[:, :-1] / smoothed[:, -1:].clamp(min=1e-12)).index_select(0, along)
