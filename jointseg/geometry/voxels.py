"""Grouping points by the cell of a grid."""

import torch
from torch import Tensor

from jointseg.owners import Owners

_BITS = 20  # per axis, which leaves room in an int64 for the level


def voxelise(points: Tensor, owners: Owners, size: float, level: Tensor | None = None) -> tuple[Tensor, Owners]:
    """The voxel of each of the (N, 3) points, numbered from 0, and the frames of the voxels.

    Args:
        level: (N,) from 0 to 7; a point's voxel is `size` * 2 ** level wide, and holds only points of its level.
    """
    scaled = points / size if level is None else points / (size * 2.0**level)[:, None]
    half = 1 << (_BITS - 1)
    x, y, z = (scaled.floor().clamp(-half, half - 1).long() + half).unbind(1)
    keys = (x << 2 * _BITS) | (y << _BITS) | z
    if level is not None:
        keys |= level.long() << 3 * _BITS
    distinct, voxel = torch.unique(keys, return_inverse=True)
    if owners.count == 1:
        return voxel, Owners.of([len(distinct)], points.device)
    own, voxel = torch.unique(owners.place(voxel, len(distinct)), return_inverse=True)  # the keys have no bits to spare
    return voxel, Owners(own // len(distinct), owners.count)
