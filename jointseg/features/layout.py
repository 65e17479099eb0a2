"""Where a region lies, and its size and shape."""

import numpy as np
import torch
from torch import Tensor

from jointseg.kernels import kernel, spread
from jointseg.pooling import pool
from jointseg.superpixels.regions import Regions, Runs


def layout_features(regions: Regions) -> Tensor:
    """(R, 6) area, centre u and v, and second central moments uu, uv and vv, all in pixels."""
    batch, height, width = regions.index.shape
    columns, rows = (torch.arange(size, device=regions.index.device).float() for size in (width, height))
    position = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).expand(batch, -1, -1, -1)
    area = pool(position.new_ones(regions.index.numel(), 1), regions.index.flatten(), regions.count, "sum")
    centre = regions.mean(position)
    u, v = (position - regions.paint(centre)).unbind(1)
    return torch.cat([area, centre, regions.mean(torch.stack([u * u, u * v, v * v], 1))], 1)


def layout_features_fused(runs: Runs) -> Tensor:
    """`layout_features` for one image on the CPU."""
    features = np.empty((runs.count, 6), np.float32)
    spread(_moments, runs.count, runs.spans, runs.offsets, features)
    return torch.from_numpy(features)


@kernel
def _moments(start: int, stop: int, spans: np.ndarray, offsets: np.ndarray, features: np.ndarray) -> None:
    for region in range(start, stop):
        area = u = v = uu = uv = vv = 0.0
        for span in range(offsets[region], offsets[region + 1]):
            row, first, end = float(spans[span, 0]), float(spans[span, 1]), float(spans[span, 2])
            length, middle = end - first, (first + end - 1) / 2
            area += length
            u += length * middle
            v += length * row
            uu += length * middle * middle + length * (length * length - 1) / 12
            uv += length * middle * row
            vv += length * row * row
        u, v = u / area, v / area
        out = features[region]
        out[0], out[1], out[2] = area, u, v
        out[3], out[4], out[5] = uu / area - u * u, uv / area - u * v, vv / area - v * v
