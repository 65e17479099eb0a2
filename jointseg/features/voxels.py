"""The scan's own nodes, described by shape at three scales, the terrain and intensity."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from jointseg.features.points import Surface, shape_features
from jointseg.features.scales import signed_log
from jointseg.features.shape import local_shape
from jointseg.features.terrain import terrain_features
from jointseg.geometry.neighbours import nearest
from jointseg.geometry.voxels import voxelise
from jointseg.owners import Owners
from jointseg.pooling import pool

NEIGHBOURS = 10
DOUBLING_RANGES = (20.0, 40.0)  # metres at which voxels double in size, as a scan thins out
LOCAL_WIDTH = 26  # the leading features, which say nothing of the surroundings
COARSE, COARSEST = 4, 10  # times the voxel size


class Voxels(NamedTuple):
    surface: Surface
    of_point: Tensor  # (N,) the voxel of each point
    neighbours: Tensor  # (V, k) nearest first, starting with the voxel itself
    intensity: Tensor  # (V,) its square root; zero where there is none


def describe_voxels(xyz: Tensor, intensity: Tensor, owners: Owners, size: float) -> Voxels:
    """Group (N, 3) levelled points, with their (N,) intensity, into voxels. No feature counts points."""
    x, y, z = xyz.T.contiguous()
    of_point, owners = voxelise(xyz, owners, size, torch.bucketize(torch.hypot(x, y), xyz.new_tensor(DOUBLING_RANGES)))
    count = len(owners)
    # A root evens out retroreflectors without assuming a scale.
    brightness = intensity.abs().sqrt().copysign(intensity)
    means = pool(torch.stack([x, y, z, brightness], 1), of_point, count)
    centres = means[:, :3].contiguous()
    offsets = torch.stack([z, brightness], 1) - means[:, 2:].index_select(0, of_point)
    deviations = pool(offsets.square(), of_point, count).sqrt()

    neighbours = nearest(centres, owners, NEIGHBOURS)
    shape = local_shape(centres, neighbours)
    fine = torch.cat([shape_features(shape), signed_log(deviations[:, :1], 0.005), means[:, 3:], deviations[:, 1:]], 1)
    terrain = terrain_features(centres, shape.normal, fine[:, [4, 8]], owners)  # thickness and brightness

    local = torch.cat([fine, terrain[:, [0, 1, 5, 10]]], 1)
    coarse = _Coarser(centres, owners, size * COARSE)
    coarsest = _Coarser(coarse.centres, coarse.owners, size * COARSEST)
    nearby = coarse.mean_around(local)
    further = torch.cat([coarsest.features, coarsest.mean_around(nearby)], 1)
    around = [coarse.features, nearby, further.index_select(0, coarsest.of_finer)]
    # Range is left out: a camera never sees the nearest ground, so image masks could not teach what it means.
    features = [
        fine,
        terrain,
        centres[:, 2:].clamp(-1, 4),
        embedding_bag(neighbours, local, mode="mean"),
        torch.cat(around, 1).index_select(0, coarse.of_finer),
    ]
    return Voxels(Surface(torch.cat(features, 1), centres, shape.normal, owners), of_point, neighbours, means[:, 3])


class _Coarser:
    """Larger voxels over the (N, 3) centres of finer ones."""

    def __init__(self, finer: Tensor, owners: Owners, size: float) -> None:
        self.of_finer, self.owners = voxelise(finer, owners, size)
        self.centres = pool(finer, self.of_finer, len(self.owners))
        self.neighbours = nearest(self.centres, self.owners, NEIGHBOURS + 2)
        self.features = shape_features(local_shape(self.centres, self.neighbours))

    def mean_around(self, values: Tensor) -> Tensor:
        """(N, C) values of the finer voxels -> one row for each of these."""
        return embedding_bag(self.neighbours, pool(values, self.of_finer, len(self.owners)), mode="mean")
