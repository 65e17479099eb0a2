"""Nodes that take features from a backbone's patches.

There are several nodes to a patch, and a patch has a thousand features or more. So graphs hold the patches, and a
linear layer is applied to those before they are spread over the nodes, which gives the same for a fraction of the work.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

from jointseg.owners import Owners
from jointseg.precision import fast_products


class Taps(NamedTuple):
    """The four patches around each of n nodes."""

    rows: Tensor  # (n, 4) in a table of patches
    weights: Tensor  # (n, 4) bilinear

    @classmethod
    def at(cls, pixels: Tensor, owners: Owners, size: torch.Size, grid: torch.Size) -> "Taps":
        """For (n, 2) u, v in images of that size, each covered by a grid of patches, row by row."""
        height, width = grid
        place = ((pixels + 0.5) * pixels.new_tensor([width / size[1], height / size[0]]) - 0.5)[:, None]
        corners = place.floor() + pixels.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
        u, v = corners.long().unbind(2)
        rows = (owners.frame[:, None] * height + v.clamp(0, height - 1)) * width + u.clamp(0, width - 1)
        return cls(rows, (1 - (place - corners).abs()).prod(2))

    def sample(self, table: Tensor) -> Tensor:
        """(T, C) -> (n, C)."""
        return embedding_bag(self.rows, table.to(self.weights.dtype), mode="sum", per_sample_weights=self.weights)


class NodeFeatures(NamedTuple):
    """Stands for an (n, C) table: the nodes' own columns, and then those of their patches if they have any."""

    own: Tensor
    taps: Taps | None
    patches: Tensor

    def rows(self, chosen: Tensor) -> Tensor:
        if self.taps is None:
            return self.own[chosen]
        return torch.cat([self.own[chosen], Taps(*(each[chosen] for each in self.taps)).sample(self.patches)], 1)

    def linear(self, weight: Tensor, bias: Tensor) -> Tensor:
        """(n, M) for an (M, C) weight."""
        own = linear(self.own, weight[:, : self.own.shape[1]], bias)
        if self.taps is None:
            return own
        with fast_products(own.device):
            narrowed = linear(self.patches, weight[:, self.own.shape[1] :])
        return own.add_(self.taps.sample(narrowed))
