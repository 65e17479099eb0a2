"""A region's mean colour, and how much its colour varies."""

import numpy as np
import torch
from numpy import float64
from torch import Tensor

from jointseg.kernels import kernel, spread
from jointseg.superpixels.colour_spaces import Colours
from jointseg.superpixels.regions import Regions, Runs


def colour_features(colours: Colours, regions: Regions) -> Tensor:
    """(R, 9) mean RGB in [0, 1], mean Luv, and the standard deviation of Luv."""
    values = torch.cat([colours.rgb / 255, colours.lab[:, :1], colours.uv], 1)
    mean = regions.mean(values)
    variance = regions.mean((values[:, 3:] - regions.paint(mean[:, 3:])).square())
    return torch.cat([mean, variance.sqrt()], 1)


def colour_features_fused(colours: Colours, runs: Runs) -> Tensor:
    """`colour_features` for one image on the CPU."""
    features = np.empty((runs.count, 9), np.float32)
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
    for region in range(start, stop):
        area = red = green = blue = 0
        sum_l = sum_u = sum_v = square_l = square_u = square_v = 0.0
        for span in range(offsets[region], offsets[region + 1]):
            row = spans[span, 0]
            for x in range(spans[span, 1], spans[span, 2]):
                area += 1
                red += rgb[0, row, x]
                green += rgb[1, row, x]
                blue += rgb[2, row, x]
                lightness, u, v = float64(lab[0, row, x]), float64(uv[0, row, x]), float64(uv[1, row, x])
                sum_l, sum_u, sum_v = sum_l + lightness, sum_u + u, sum_v + v
                square_l, square_u, square_v = square_l + lightness * lightness, square_u + u * u, square_v + v * v
        for channel in range(3):
            mean = (sum_l, sum_u, sum_v)[channel] / area
            variance = (square_l, square_u, square_v)[channel] / area - mean * mean
            features[region, channel] = (red, green, blue)[channel] / (255 * area)
            features[region, 3 + channel] = mean
            features[region, 6 + channel] = np.sqrt(variance) if variance > 0 else 0.0
