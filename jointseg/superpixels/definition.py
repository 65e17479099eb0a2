"""Quickshift (Vedaldi and Soatto, 2008) in plain PyTorch: the definition that the fused kernels are tested against.

Every pixel links to the nearest pixel of greater density, in colour and position. Each tree of links is a region.
"""

from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import pad

from jointseg.superpixels.plan import JITTER, JITTER_SIZE, Plan


def segment(lab: Tensor, plan: Plan) -> Tensor:
    """(B, 3, H, W) Lab -> (B, H, W) int32 regions."""
    return number_regions(find_roots(find_parents(lab, rank_pixels(lab, plan), plan)))


def rank_pixels(lab: Tensor, plan: Plan) -> Tensor:
    """(B, 3, H, W) Lab -> (B, H, W) int32 density in fixed point, with ties broken."""
    height, width = lab.shape[2:]
    padded = pad(lab, [plan.radius] * 4)
    inside = pad(lab.new_ones(height, width), [plan.radius] * 4)
    density = torch.zeros_like(lab[:, 0])
    for down, right in product(range(-plan.radius, plan.radius + 1), repeat=2):
        distance = _distance(lab, _shifted(padded, plan.radius, down, right), down**2 + right**2, plan)
        density += torch.exp2((distance * plan.falloff).clamp(min=-60)) * _shifted(inside, plan.radius, down, right)
    jitter = torch.from_numpy(JITTER).to(lab.device).tile(height // JITTER_SIZE + 1, width // JITTER_SIZE + 1)
    return (density * plan.rank_scale).int() + jitter[:height, :width]


def find_parents(lab: Tensor, ranks: Tensor, plan: Plan) -> Tensor:
    """(B, 3, H, W) Lab and (B, H, W) ranks -> (B, H, W) int32 index of each pixel's parent; a root's is its own."""
    height, width = lab.shape[2:]
    margin = plan.search_radius
    padded_lab = pad(lab, [margin] * 4)
    padded_ranks = pad(ranks, [margin] * 4, value=torch.iinfo(torch.int32).min)
    nearest = torch.full_like(lab[:, 0], plan.reach())
    steps = torch.zeros_like(ranks)
    for down, right, length in plan.offsets.tolist():
        distance = _distance(lab, _shifted(padded_lab, margin, down, right), length, plan)
        better = (_shifted(padded_ranks, margin, down, right) > ranks) & (distance < nearest)
        nearest = torch.where(better, distance, nearest)
        steps.masked_fill_(better, down * width + right)
    return steps + torch.arange(height * width, device=lab.device, dtype=torch.int32).view(height, width)


def find_roots(parents: Tensor) -> Tensor:
    """(B, H, W) parents -> (B, H, W) index of each pixel's root. Every round doubles the links followed."""
    roots = parents.flatten(1).long()
    while not torch.equal(further := roots.gather(1, roots), roots):
        roots = further
    return roots.view_as(parents)


def number_regions(roots: Tensor) -> Tensor:
    """(B, H, W) roots -> (B, H, W) int32 regions, numbered in the raster order of their roots."""
    flat = roots.flatten(1).long()
    is_root = flat == torch.arange(flat.shape[1], device=flat.device)
    # One scan over the whole batch, because CUDA scans a few long rows slowly.
    seen = is_root.flatten().cumsum(0, dtype=torch.int32).view_as(flat)
    before = seen[:, :1] - is_root[:, :1].int()
    return (seen.gather(1, flat) - before - 1).view_as(roots)


def _shifted(padded: Tensor, margin: int, down: int, right: int) -> Tensor:
    """From (..., H + 2 margin, W + 2 margin), the (..., H, W) neighbours at one offset."""
    height, width = padded.shape[-2:]
    return padded[..., margin + down : height - margin + down, margin + right : width - margin + right]


def _distance(lab: Tensor, other: Tensor, length: int, plan: Plan) -> Tensor:
    return (lab - other).square().sum(1) * plan.colour_weight + length
