"""Edges and their features. The upper node comes first, so that a compatibility can know what rests on what."""

import torch
from torch import Tensor

from jointseg.features.image import RegionImage
from jointseg.features.points import RegionSurface, Surface
from jointseg.features.scales import log_range, signed_log
from jointseg.features.voxels import Voxels
from jointseg.graph import Part
from jointseg.pooling import pool

CONTRAST = 0  # the column, in the features of edges between regions, that holds the paper's term
VOXEL_NEIGHBOURS = 4


def region_edges(image: RegionImage) -> Part:
    rows = image.centre[:, 1]
    edges = torch.where(rows[image.edges[0]] <= rows[image.edges[1]], image.edges, image.edges.flip(0))
    table = torch.cat([image.colour, image.gabor, image.centre, image.area.log()[:, None], image.gradient[:, -1:]], 1)
    upper, lower = _ends(table, edges)
    rgb, luv, gabor, centre, _, gradient = (lower - upper).split([3, 3, 12, 2, 1, 1])
    squared = rgb.square().sum(0)
    owners = image.owners.select(edges[0])
    typical = owners.spread(pool(squared[:, None], owners.frame, owners.count)[:, 0])
    features = [
        (-squared / (2 * typical).clamp(min=1e-12)).clamp(min=-20).exp(),
        (_length(luv) + 0.5).log(),
        (_length(luv[1:]) + 0.5).log(),  # without lightness, which changes at every shadow
        (_length(gabor) + 0.1).log(),
        luv[0],
        gradient[0],
        upper[-1] + lower[-1],
        image.boundary_length.log(),
        (image.boundary_strength + 0.005).log(),
        centre[1] / _length(centre).clamp(min=1e-3),  # 1 for above, 0 for beside
        upper[-2],
        lower[-2],
    ]
    return Part(edges, torch.stack(features, 1))


def surface_steps(surface: RegionSurface, edges: Tensor) -> Tensor:
    """(E, 7) how depth, height and the normal change along (2, E) edges between regions."""
    table = torch.stack([surface.trust, log_range(surface.xyz), surface.xyz[:, 2], surface.uprightness], 1)
    upper, lower = _ends(table, edges)
    _, depth, height, normal = lower - upper
    depth = signed_log(depth, 0.02)
    steps = [depth, depth.abs(), signed_log(height, 0.03), normal.abs(), upper[3] + lower[3], signed_log(lower[2], 0.1)]
    return (torch.stack([torch.ones_like(depth), *steps]) * torch.minimum(upper[0], lower[0])).T


def voxel_edges(voxels: Voxels) -> Part:
    """Each voxel joined to its nearest few, with every pair once."""
    xyz, normal = voxels.surface.xyz, voxels.surface.normal
    others = voxels.neighbours[:, 1 : VOXEL_NEIGHBOURS + 1].contiguous()
    own = torch.arange(len(xyz), device=xyz.device)[:, None].expand_as(others).flatten()
    other = others.flatten()
    mutual = (others.index_select(0, other) == own[:, None]).any(1)
    edges = torch.stack([own, other]).index_select(1, (~mutual | (own < other)).nonzero()[:, 0])
    heights = xyz[:, 2].contiguous()
    edges = torch.where(heights[edges[0]] >= heights[edges[1]], edges, edges.flip(0))

    upper, lower = _ends(torch.cat([xyz, normal, torch.stack([voxels.intensity, log_range(xyz)], 1)], 1), edges)
    step = upper[:3] - lower[:3]
    length = _length(step) + 1e-3
    off_plane = (step * upper[3:6]).sum(0).abs() + (step * lower[3:6]).sum(0).abs()
    features = [
        length.log(),
        step[2] / length,
        signed_log(step[2], 0.01),
        signed_log(off_plane, 0.01),
        (upper[3:6] * lower[3:6]).sum(0).abs(),
        upper[5].abs() + lower[5].abs(),
        (upper[6] - lower[6]).abs().sqrt(),
        signed_log(lower[2], 0.1),
        upper[7],
    ]
    return Part(edges, torch.stack(features, 1))


def cross_edges(voxels: Surface, regions: RegionSurface, of_point: Tensor, seen: Tensor, seen_in: Tensor) -> Part:
    """Join regions to the voxels that are seen in them. Voxels are numbered after the regions.

    Args:
        of_point: (N,) the voxel of each point.
        seen: (S,) the points that the camera sees.
        seen_in: (S,) their regions.
    """
    count = len(voxels.xyz)
    pairs, shared = torch.unique(seen_in * count + of_point[seen], return_counts=True)
    region, voxel = pairs // count, pairs % count
    of_region = shared / torch.bincount(seen_in)[region]
    depth = log_range(voxels.xyz.index_select(0, voxel))
    uprightness = voxels.normal[voxel, 2].abs()
    features = [
        shared / torch.bincount(of_point)[voxel],
        of_region,
        of_region.log(),
        signed_log(depth - log_range(regions.xyz)[region], 0.02),  # a region may spill over an outline
        depth,
        uprightness,
        (uprightness - regions.uprightness[region]).abs(),
    ]
    return Part(torch.stack([region, voxel + len(regions.xyz)]), torch.stack(features, 1))


def _ends(table: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of an (N, C) table at both ends of (2, E) edges, each as (C, E)."""
    columns = table.T.contiguous()
    return columns.gather(1, edges[0].expand(len(columns), -1)), columns.gather(1, edges[1].expand(len(columns), -1))


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(0).sqrt()
