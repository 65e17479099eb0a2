"""Quickshift superpixels on any device."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from jointseg.errors import InputError
from jointseg.superpixels import definition, numba_kernels
from jointseg.superpixels.colour_spaces import to_lab, to_lab_fused
from jointseg.superpixels.plan import Plan, make_plan

_ROUNDING = 1e-3  # resizing can leave a float image this far outside [0, 1]


def quickshift(
    image: Tensor, ratio: float = 0.5, kernel_size: float = 2, max_dist: float = 20, search_radius: int | None = None
) -> Tensor:
    """Split images into (H, W) or (B, H, W) int32 regions, numbered from 0 without gaps in each image.

    Args:
        image: (3, H, W) or (B, 3, H, W) RGB, uint8 or float in [0, 1].
        ratio: Scales the Lab colour against position in pixels, as in scikit-image.
        kernel_size: Standard deviation of the Gaussian that estimates the density. Larger gives fewer regions.
        max_dist: The longest link from a pixel to its parent, in colour and position.
        search_radius: Half the side of the window that holds the parent. The default is scikit-image's,
            ceil(3 * kernel_size); VLFeat's is ceil(max_dist).
    """
    plan = make_plan(ratio, kernel_size, max_dist, search_radius)
    images = image.detach()[None] if image.ndim == 3 else image.detach()
    check_images(images)
    if images.is_cpu:
        # NumPy, here and in the check, leaves torch's threads asleep: they would spin on the kernels' cores.
        maps = [numba_kernels.segment(to_lab_fused(one), plan).numpy() for one in images]
        regions = torch.from_numpy(np.stack(maps))
    else:
        regions = segment_batch(to_lab(images), plan)
    return regions[0] if image.ndim == 3 else regions


def segment_batch(lab: Tensor, plan: Plan) -> Tensor:
    """(B, 3, H, W) contiguous Lab -> (B, H, W) int32 regions, through Triton where that can run."""
    if lab.is_cuda and find_spec("triton"):
        from jointseg.superpixels import triton_kernels

        return triton_kernels.segment(lab, plan)
    return definition.segment(lab, plan)


def check_images(images: Tensor) -> None:
    """Refuse anything but (B, 3, H, W) RGB, as uint8 or as floats in [0, 1]."""
    if images.ndim != 4 or images.shape[1] != 3 or images.numel() == 0:
        raise InputError(f"a batch of images has the shape {tuple(images.shape)}; give RGB images as (3, H, W) each")
    if images.is_floating_point():
        values = images.float().numpy() if images.is_cpu else images
        low, high = float(values.min()), float(values.max())
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise InputError(f"an image has values from {low:g} to {high:g}; scale them to [0, 1], or give uint8")
    elif images.dtype != torch.uint8:
        raise InputError(f"an image has the type {images.dtype}; give uint8, or floats in [0, 1]")
