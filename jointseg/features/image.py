"""Images as regions: the superpixels, what each looks like, and which of them touch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from jointseg.errors import InputError
from jointseg.features.colour import colour_features, colour_features_fused
from jointseg.features.gabor import gabor_features, gabor_features_fused
from jointseg.features.glcm import glcm_features, glcm_features_fused
from jointseg.features.gradient import gradient_features, gradient_features_fused
from jointseg.features.layout import layout_features, layout_features_fused
from jointseg.owners import Owners
from jointseg.superpixels import numba_kernels
from jointseg.superpixels.adjacency import Adjacency, adjacency, adjacency_fused
from jointseg.superpixels.colour_spaces import Colours, to_colours, to_colours_fused
from jointseg.superpixels.plan import make_plan
from jointseg.superpixels.regions import Regions, Runs
from jointseg.superpixels.segment import check_images, segment_batch


@dataclass(frozen=True)
class RegionImage:
    """B images of one size as R regions and E edges. Values are float32 and finite."""

    regions: Tensor  # (B, H, W) int32, numbered from 0 without gaps, on from one image to the next
    owners: Owners
    area: Tensor  # (R,) pixels
    centre: Tensor  # (R, 2) u, v in pixels
    extent: Tensor  # (R, 3) second central moments uu, uv, vv in pixels^2
    colour: Tensor  # (R, 6) mean RGB in [0, 1], then mean Luv
    colour_spread: Tensor  # (R, 3) standard deviation of Luv
    gabor: Tensor  # (R, 12) log mean energy at wavelengths 4, 8 and 16, each at 0, 45, 90 and 135 degrees
    gradient: Tensor  # (R, 9) orientation histogram, then log mean magnitude
    glcm: Tensor  # (R, 4) contrast, homogeneity, energy, correlation
    edges: Tensor  # (2, E) int64, each adjacent pair once with its lower region first, sorted
    boundary_length: Tensor  # (E,) pixel sides that the two regions share
    boundary_strength: Tensor  # (E,) mean Lab distance across those sides, where black against white is 1


def describe_images(
    images: Tensor, ratio: float = 0.5, kernel_size: float = 2, max_dist: float = 20, search_radius: int | None = None
) -> RegionImage:
    """Split (B, 3, H, W) uint8 RGB images into superpixels, with the settings of `quickshift`, and describe them."""
    plan = make_plan(ratio, kernel_size, max_dist, search_radius)
    if images.dtype != torch.uint8:
        raise InputError(f"an image has the type {images.dtype}; give uint8 RGB")
    check_images(images)
    if images.is_cpu and len(images) == 1:
        colours = to_colours_fused(images[0])
        return describe_regions_fused(colours, numba_kernels.segment(colours.lab, plan))
    colours = to_colours(images)
    return describe_regions(colours, segment_batch(colours.lab, plan))


def describe_regions(colours: Colours, maps: Tensor) -> RegionImage:
    """Describe (B, H, W) int32 regions, numbered from 0 in each image, in one pass on any device."""
    regions = Regions.from_maps(maps)
    return _assemble(
        regions.index,
        Owners.of(regions.sizes, maps.device),
        adjacency(colours.lab, regions),
        layout_features(regions),
        colour_features(colours, regions),
        gabor_features(colours.grey, regions),
        gradient_features(colours.grey, regions),
        glcm_features(colours.grey, regions),
    )


def describe_regions_fused(colours: Colours, regions: Tensor) -> RegionImage:
    """`describe_regions` for the (H, W) regions of one image on the CPU."""
    runs = Runs.from_map(regions)
    return _assemble(
        regions[None],
        Owners.of([runs.count], regions.device),
        adjacency_fused(colours.lab, runs),
        layout_features_fused(runs),
        colour_features_fused(colours, runs),
        gabor_features_fused(colours.grey, runs),
        gradient_features_fused(colours.grey, runs),
        glcm_features_fused(colours.grey, runs),
    )


def _assemble(
    regions: Tensor,
    owners: Owners,
    touching: Adjacency,
    layout: Tensor,
    colour: Tensor,
    gabor: Tensor,
    gradient: Tensor,
    glcm: Tensor,
) -> RegionImage:
    return RegionImage(
        regions=regions,
        owners=owners,
        area=layout[:, 0],
        centre=layout[:, 1:3],
        extent=layout[:, 3:],
        colour=colour[:, :6],
        colour_spread=colour[:, 6:],
        gabor=gabor,
        gradient=gradient,
        glcm=glcm,
        edges=touching.edges,
        boundary_length=touching.length,
        boundary_strength=touching.strength,
    )
