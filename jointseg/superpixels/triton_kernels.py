"""Quickshift fused for CUDA. A program takes a block of one image's pixels, and nothing waits for the host."""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from jointseg.superpixels.definition import number_regions
from jointseg.superpixels.plan import JITTER, JITTER_SIZE, Plan

BLOCK = 512  # pixels


def segment(lab: Tensor, plan: Plan) -> Tensor:
    """(B, 3, H, W) contiguous Lab -> (B, H, W) int32 regions."""
    batch, _, height, width = lab.shape
    jitter, offsets = _tables(plan, lab.device)
    ranks, parents, roots = lab.new_empty(3, batch, height, width, dtype=torch.int32)
    grid = (triton.cdiv(height * width, BLOCK), batch)
    weight = plan.colour_weight
    with torch.cuda.device_of(lab):  # Triton launches on the current device, whichever holds the tensors
        rank_pixels[grid](
            lab, jitter, ranks, height, width, weight, plan.falloff, plan.rank_scale, plan.radius, JITTER_SIZE, BLOCK
        )
        find_parents[grid](lab, ranks, offsets, parents, height, width, weight, plan.reach(), len(offsets), BLOCK)
        find_roots[grid](parents, roots, height, width, BLOCK)
    return number_regions(roots)


@lru_cache(maxsize=16)
def _tables(plan: Plan, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(JITTER).to(device), torch.from_numpy(plan.offsets).to(device)


@triton.jit
def _own_pixels(size: tl.tensor, block: tl.constexpr) -> tl.tuple:
    """Where this program's image starts in a (B, H, W) tensor, and the pixels of its block."""
    return tl.program_id(1).to(tl.int64) * size, tl.program_id(0) * block + tl.arange(0, block)


@triton.jit
def _colour(lab: tl.tensor, size: tl.tensor, pixel: tl.tensor, mask: tl.tensor) -> tl.tuple:
    at = lab + pixel
    return tl.load(at, mask, 0.0), tl.load(at + size, mask, 0.0), tl.load(at + size + size, mask, 0.0)


@triton.jit
def _colour_distance(one: tl.tuple, other: tl.tuple) -> tl.tensor:
    lightness, a, b = one[0] - other[0], one[1] - other[1], one[2] - other[2]
    return lightness * lightness + a * a + b * b


@triton.jit
def rank_pixels(
    lab: tl.tensor,
    jitter: tl.tensor,
    ranks: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    colour_weight: tl.tensor,
    falloff: tl.tensor,
    rank_scale: tl.tensor,
    radius: tl.constexpr,
    jitter_size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    size = height * width
    image, pixel = _own_pixels(size, block)
    row, column, live = pixel // width, pixel % width, pixel < size
    own = _colour(lab + 3 * image, size, pixel, live)
    density = tl.zeros((block,), tl.float32)
    for down in range(-radius, radius + 1):
        row_inside = (row + down >= 0) & (row + down < height)
        for right in range(-radius, radius + 1):
            inside = row_inside & (column + right >= 0) & (column + right < width)
            other = _colour(lab + 3 * image, size, pixel + down * width + right, inside)
            distance = _colour_distance(own, other) * colour_weight + (down * down + right * right)
            density += tl.where(inside, tl.exp2(distance * falloff), 0.0)
    noise = tl.load(jitter + row % jitter_size * jitter_size + column % jitter_size)
    tl.store(ranks + image + pixel, (density * rank_scale).to(tl.int32) + noise, live)


@triton.jit
def find_parents(
    lab: tl.tensor,
    ranks: tl.tensor,
    offsets: tl.tensor,
    parents: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    colour_weight: tl.tensor,
    reach: tl.tensor,
    offset_count: tl.constexpr,
    block: tl.constexpr,
) -> None:
    size = height * width
    image, pixel = _own_pixels(size, block)
    row, column, live = pixel // width, pixel % width, pixel < size
    own, rank = _colour(lab + 3 * image, size, pixel, live), tl.load(ranks + image + pixel, live, 0)
    nearest, parent = tl.zeros((block,), tl.float32) + reach, pixel
    for k in range(offset_count):
        down, right, length = tl.load(offsets + 3 * k), tl.load(offsets + 3 * k + 1), tl.load(offsets + 3 * k + 2)
        inside = (row + down >= 0) & (row + down < height) & (column + right >= 0) & (column + right < width)
        other = pixel + down * width + right
        distance = _colour_distance(own, _colour(lab + 3 * image, size, other, inside)) * colour_weight + length
        better = inside & (tl.load(ranks + image + other, inside, 0) > rank) & (distance < nearest)
        nearest, parent = tl.where(better, distance, nearest), tl.where(better, other, parent)
    tl.store(parents + image + pixel, parent, live)


@triton.jit
def find_roots(parents: tl.tensor, roots: tl.tensor, height: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    image, pixel = _own_pixels(height * width, block)
    live = pixel < height * width
    root, parent = pixel, tl.load(parents + image + pixel, live, 0)
    while tl.max((live & (parent != root)).to(tl.int32), 0) > 0:
        root = parent
        parent = tl.load(parents + image + root, live, 0)
    tl.store(roots + image + pixel, root, live)
