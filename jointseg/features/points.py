"""The paper's 3D features, and how features of points reach the regions."""

from typing import NamedTuple

import torch
from torch import Tensor

from jointseg.features.shape import Shape, local_shape
from jointseg.geometry.neighbours import nearest
from jointseg.geometry.voxels import voxelise
from jointseg.owners import Owners
from jointseg.pooling import WeightedMean, pool

NEIGHBOURS = 30
SAME_POINT = 1e-3  # metres
FADE_PIXELS = 20  # a borrowed point counts for 1 / e at this distance


def shape_features(shape: Shape) -> Tensor:
    """(N, 7) linearity, planarity, scatter, log length, log thickness, and how upright the normal and the axis are."""
    long, wide, thick = shape.spread.T.contiguous() + 1e-3
    columns = [(long - wide) / long, (wide - thick) / long, thick / long, long.log(), (thick + 3e-3).log()]
    return torch.stack([*columns, shape.normal[:, 2].abs(), shape.direction[:, 2].abs()], 1)


class Surface(NamedTuple):
    """What is known around each of N places in a scan."""

    features: Tensor  # (N, C)
    xyz: Tensor  # (N, 3)
    normal: Tensor  # (N, 3)
    owners: Owners


def point_features(xyz: Tensor, owners: Owners) -> tuple[Surface, Tensor]:
    """Shape, size, orientation and height at the distinct ones among (N, 3) levelled points, and (N,) which each is."""
    which, owners = voxelise(xyz, owners, SAME_POINT)  # duplicates would fill a neighbourhood and tell nothing
    distinct = pool(xyz, which, len(owners))
    shape = local_shape(distinct, nearest(distinct, owners, NEIGHBOURS))
    return Surface(torch.cat([shape_features(shape), distinct[:, 2:]], 1), distinct, shape.normal, owners), which


class RegionSurface(NamedTuple):
    features: Tensor  # (R, C)
    xyz: Tensor  # (R, 3)
    uprightness: Tensor  # (R,) of the normal: 1 on the ground and 0 on a wall
    distance: Tensor  # (R,) pixels to the point that an empty region borrows from; 0 if it has its own

    @property
    def trust(self) -> Tensor:
        """(R,) 1 for a region with its own points, falling to 0 far from any."""
        return (-self.distance / FADE_PIXELS).clamp(min=-20).exp()


def pool_surface(
    surface: Surface, places: Tensor, regions: Tensor, pixels: Tensor, centres: Tensor, owners: Owners
) -> RegionSurface:
    """Average each region's points. A region that holds none borrows the nearest one in the image.

    Args:
        places: (S,) each seen point's row in `surface`.
        regions: (S,) its region.
        pixels: (S, 2) its u, v.
        centres: (R, 2) u, v of the regions.
        owners: The regions' frames.
    """
    count = len(centres)
    empty = centres.new_ones(count).index_fill_(0, regions, 0).nonzero()[:, 0]
    lender = nearest(pixels, owners.select(regions), 1, (centres[empty], owners.select(empty)))[:, 0]
    distance = centres.new_zeros(count).index_copy(0, empty, (pixels[lender] - centres[empty]).norm(dim=1))
    regions, places = torch.cat([regions, empty]), torch.cat([places, places[lender]])
    mean = WeightedMean(regions, places, centres.new_ones(len(places)), count)
    geometry = mean(torch.cat([surface.xyz, surface.normal[:, 2:].abs()], 1))
    return RegionSurface(mean(surface.features), geometry[:, :3], geometry[:, 3], distance)
