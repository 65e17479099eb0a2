"""What surrounds a region: features diffused over the adjacency graph."""

import torch
from torch import Tensor

from jointseg.features.image import RegionImage
from jointseg.pooling import WeightedMean

SIMILAR_LUV = 8  # a step of this much colour lets 1 / e through
SIMILAR_STEPS, WIDE_STEPS = 5, 10


class Context:
    """Two means around each region: over the patch of like colour that it is in, and over everything nearby."""

    def __init__(self, image: RegionImage) -> None:
        first, second = image.edges
        count = len(image.area)
        own = torch.arange(count, device=first.device)
        receivers, senders = torch.cat([first, second, own]), torch.cat([second, first, own])
        luv = image.colour[:, 3:].contiguous()
        likeness = (-(luv.index_select(0, first) - luv.index_select(0, second)).norm(dim=1) / SIMILAR_LUV).exp()
        stay = likeness.new_full((count,), 0.05)  # a region unlike all its neighbours keeps its own features
        self.diffusions = [
            (WeightedMean(receivers, senders, torch.cat([weights, weights, stay]), count), steps)
            for weights, steps in (
                (image.boundary_length * likeness, SIMILAR_STEPS),
                (image.boundary_length, WIDE_STEPS),
            )
        ]

    def __call__(self, features: Tensor) -> list[Tensor]:
        """(R, C) -> two of (R, C)."""
        columns = []
        for mean, steps in self.diffusions:
            spread = features
            for _ in range(steps):
                spread = mean(spread)
            columns.append(spread)
        return columns
