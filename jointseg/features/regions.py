"""The features of a region, assembled from the families. Each function returns blocks of columns, all (R, C)."""

import torch
from torch import Tensor

from jointseg.features.context import Context
from jointseg.features.image import RegionImage
from jointseg.features.points import RegionSurface
from jointseg.features.scales import log_range
from jointseg.features.structure import structure_features
from jointseg.features.voxels import LOCAL_WIDTH


def image_columns(pixels: Tensor, image: RegionImage, position: bool, context: Context | None) -> list[Tensor]:
    """For the regions of (B, 3, H, W) uint8 images."""
    columns = [image.colour, image.gabor, image.gradient, image.glcm]
    if position:
        height, width = image.regions.shape[1:]
        u, v = (image.centre + 0.5).unbind(1)
        columns.append(torch.stack([(u / width - 0.5).abs(), v / height], 1))  # left and right are alike
    if context is None:
        return columns
    uu, uv, vv = image.extent.unbind(1)
    outline = torch.stack([image.area.log(), ((uu + 1) / (vv + 1)).log(), uv / (uu + vv + 1)], 1)
    log_rgb = (image.colour[:, :3] + 0.02).log()  # a shadow shifts all three, and leaves their differences
    columns += [(image.colour_spread + 0.5).log(), outline, log_rgb, structure_features(pixels, image)]
    own = torch.cat(columns, 1)
    return [own, *context(own)]


def point_columns(surface: RegionSurface, context: Context | None) -> list[Tensor]:
    distance = surface.distance.log1p()[:, None]
    if context is None:
        return [surface.features, distance]
    trust = surface.trust[:, None]
    faded = surface.features * trust
    local = torch.cat([faded[:, :LOCAL_WIDTH], log_range(surface.xyz)[:, None] * trust, distance, trust], 1)
    return [local, faded[:, LOCAL_WIDTH:], *context(local)]
