"""A region's mean colour, and how much its colour varies."""

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from jointseg.kernels import kernel, spread
from jointseg.kernels.lanes import LANES, fill, load_part, store
from jointseg.superpixels.colour_spaces import Colours
from jointseg.superpixels.regions import Regions, Runs


def colour_features(colours: Colours, regions: Regions) -> Tensor:
    """(R, 9) mean RGB in [0, 1], mean Luv, and the standard deviation of Luv."""
    values = torch.cat([colours.rgb, colours.lab[:, :1], colours.uv], 1)
    mean = regions.mean(values)
    variance = regions.mean((values[:, 3:] - regions.paint(mean[:, 3:])).square())
    return torch.cat([mean, variance.sqrt()], 1)


def colour_features_fused(colours: Colours, runs: Runs) -> Tensor:
    """`colour_features` for one image on the CPU."""
    features = np.empty((runs.count, 9), float32)
    planes = colours.rgb.numpy(), colours.lab.numpy(), colours.uv.numpy()
    spread(_pool_colours, runs.count, runs.spans, runs.offsets, *planes, features)
    return torch.from_numpy(features)


@kernel
def _pool_colours(
    start: int,
    stop: int,
    spans: np.ndarray,
    offsets: np.ndarray,
    rgb: np.ndarray,
    lab: np.ndarray,
    uv: np.ndarray,
    features: np.ndarray,
) -> None:
    sums = np.empty((9, LANES), float32)
    for region in range(start, stop):
        # Luv is summed as its difference from the region's first pixel, so that float32 keeps the variance.
        row, x = spans[offsets[region], 0], spans[offsets[region], 1]
        origin = lab[0, row, x], uv[0, row, x], uv[1, row, x]
        red = green = blue = sum_l = sum_u = sum_v = square_l = square_u = square_v = fill(float32(0))
        area = 0
        for span in range(offsets[region], offsets[region + 1]):
            row, first, end = spans[span, 0], np.int64(spans[span, 1]), np.int64(spans[span, 2])
            area += int(end - first)
            for column in range(first, end, LANES):
                left = end - column
                red = red + load_part(rgb, (0, row, column), left, 0)
                green = green + load_part(rgb, (1, row, column), left, 0)
                blue = blue + load_part(rgb, (2, row, column), left, 0)
                lightness = load_part(lab, (0, row, column), left, origin[0]) - origin[0]
                u = load_part(uv, (0, row, column), left, origin[1]) - origin[1]
                v = load_part(uv, (1, row, column), left, origin[2]) - origin[2]
                sum_l, sum_u, sum_v = sum_l + lightness, sum_u + u, sum_v + v
                square_l, square_u, square_v = square_l + lightness * lightness, square_u + u * u, square_v + v * v

        out = features[region]
        for i, lanes in enumerate((red, green, blue, sum_l, sum_u, sum_v, square_l, square_u, square_v)):
            store(sums, (i, 0), lanes)
            total = 0.0
            for lane in range(LANES):
                total += sums[i, lane]
            out[i] = total / area
        for i in range(3):
            out[6 + i] = np.sqrt(max(out[6 + i] - out[3 + i] * out[3 + i], float32(0)))
            out[3 + i] += origin[i]
