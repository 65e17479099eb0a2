"""Seeded images and partitions for the tests of superpixels and their features."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from jointseg.features.image import describe_regions, describe_regions_fused
from jointseg.superpixels.colour_spaces import to_colours, to_colours_fused


def picture(height, width, seed=0):
    """(3, H, W) uint8: smooth colour with some sharp edges and a little grain."""
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.rand(2, 3, height // 9 + 2, width // 9 + 2, generator=generator)
    smooth = interpolate(coarse[:1], (height, width), mode="bilinear")[0]
    blocks = interpolate(coarse[1:], (height, width), mode="nearest")[0]
    grain = torch.rand(3, height, width, generator=generator)
    return (255 * (0.55 * smooth + 0.35 * blocks + 0.1 * grain)).to(torch.uint8)


def partition(height, width, count, seed=0):
    """(H, W) int32 ragged Voronoi cells, some in several pieces, and the first pixel as a region by itself."""
    random = np.random.default_rng(seed)
    pixels = np.indices((height, width)).reshape(2, -1).T + random.normal(size=(height * width, 2))
    sites = random.random((count, 2)) * (height, width)
    cells = np.linalg.norm(pixels[:, None] - sites, axis=2).argmin(1)
    cells[0] = count
    return torch.from_numpy(np.unique(cells, return_inverse=True)[1].reshape(height, width)).int()


def describe_fused(image, regions):
    return describe_regions_fused(to_colours_fused(image), regions)


def describe_by_definition(image, regions):
    return describe_regions(to_colours(image[None]), regions[None])


DESCRIBERS = [describe_fused, describe_by_definition]
