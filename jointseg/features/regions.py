"""The features of a region, assembled from the families."""

import torch
from torch import Tensor

from jointseg.features.image import RegionImage
from jointseg.features.points import RegionSurface
from jointseg.settings import FeatureSettings


def image_columns(image: RegionImage, settings: FeatureSettings) -> Tensor:
    columns = [image.colour, image.gabor, image.gradient, image.glcm]
    if settings.position:
        height, width = image.regions.shape
        u, v = (image.centre + 0.5).unbind(1)
        columns.append(torch.stack([(u / width - 0.5).abs(), v / height], 1))  # left and right are alike
    if settings.context:
        uu, uv, vv = image.extent.unbind(1)
        outline = torch.stack([image.area.log(), ((uu + 1) / (vv + 1)).log(), uv / (uu + vv + 1)], 1)
        log_rgb = (image.colour[:, :3] + 0.02).log()  # a shadow shifts all three, and leaves their differences
        columns += [(image.colour_spread + 0.5).log(), outline, log_rgb]
    return torch.cat(columns, 1)


def point_columns(surface: RegionSurface, settings: FeatureSettings) -> Tensor:
    distance = surface.distance.log1p()[:, None]
    if not settings.context:
        return torch.cat([surface.features, distance], 1)
    trust = surface.trust[:, None]
    return torch.cat([surface.features * trust, distance, trust], 1)
