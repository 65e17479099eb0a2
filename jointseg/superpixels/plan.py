"""Quickshift's settings, checked and turned into the numbers that every implementation shares."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jointseg.errors import InputError

JITTER_SIZE = 128
# A fixed tile of noise, added to the ranks. It decides ties, so a flat area breaks into regions about as large as the
# search window. Its size is 4e-7 of the greatest density, which at kernel_size 2 is scikit-image's 1e-5.
JITTER = np.random.RandomState(0).normal(scale=400, size=(JITTER_SIZE, JITTER_SIZE)).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Plan:
    """Distances are squared: colour_weight * |Lab difference|^2 + |pixel offset|^2."""

    colour_weight: float
    falloff: float  # a neighbour adds 2^(falloff * distance) to the density
    radius: int  # half the side of the density's window
    rank_scale: float  # a pixel's rank is int(density * rank_scale) + jitter, which fills 30 bits
    max_dist: float
    search_radius: int  # half the side of the parent's window
    offsets: np.ndarray  # (K, 3) int32 rows, columns and squared length of each step to a parent, nearest first

    def reach(self, unit: float = 1) -> float:
        """A parent's distance is below this, where a squared pixel counts `unit`. `max_dist` itself is in reach."""
        return float(np.nextafter(np.float32(min(self.max_dist * self.max_dist * unit, 1e30)), np.float32(np.inf)))


@lru_cache(maxsize=16)
def make_plan(ratio: float, kernel_size: float, max_dist: float, search_radius: int | None) -> Plan:
    """Check the arguments of `quickshift`, and derive its plan."""
    if not (0 <= ratio < math.inf and 0 < kernel_size < math.inf and max_dist >= 0):
        raise InputError(
            f"quickshift got ratio {ratio}, kernel_size {kernel_size} and max_dist {max_dist}; "
            "make kernel_size positive and the others zero or more"
        )
    radius = math.ceil(3 * kernel_size)
    if search_radius is None:
        search_radius = radius
    if search_radius < 1 or search_radius % 1:
        raise InputError(f"quickshift got search_radius {search_radius}; give a whole number of pixels, 1 or more")

    side = int(min(search_radius, max(max_dist, 1)))
    rows, columns = np.mgrid[-side : side + 1, -side : side + 1].reshape(2, -1)
    lengths = rows**2 + columns**2
    offsets = np.stack([rows, columns, lengths], axis=1)[lengths.argsort(kind="stable")[1:]]
    flat_density = np.exp(-0.5 * (np.arange(-radius, radius + 1) / kernel_size) ** 2).sum() ** 2
    return Plan(
        colour_weight=float(ratio**2),
        falloff=-0.5 * math.log2(math.e) / kernel_size**2,
        radius=radius,
        rank_scale=float(2**30 / flat_density),
        max_dist=max_dist,
        search_radius=side,
        offsets=np.ascontiguousarray(offsets, np.int32),
    )
