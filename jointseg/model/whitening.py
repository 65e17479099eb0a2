"""Normalising features with statistics of the training frames."""

import torch
from torch import Tensor, nn


class Whitening(nn.Module):
    """Centres features and decorrelates them, which lets a few hundred steps of Adam converge.

    The P columns from a backbone come after the C others and are only scaled. A few frames are too few to estimate
    their correlations, which would then tell one drive from another.
    """

    mean: Tensor  # (C + P,)
    matrix: Tensor  # (C, C)
    scale: Tensor  # (P,)

    def __init__(self, width: int, patch_width: int = 0) -> None:
        super().__init__()
        self.widths = [width, patch_width]
        self.register_buffer("mean", torch.zeros(width + patch_width))
        self.register_buffer("matrix", torch.zeros(width, width))
        self.register_buffer("scale", torch.zeros(patch_width))

    def fit(self, features: Tensor, shrinkage: float) -> None:
        """Fit to (N, C + P) features. One that never varies in training is ignored from then on."""
        if len(features) < 2:
            return
        self.mean = features.mean(0)
        centred = features - self.mean
        deviation = centred.square().mean(0).sqrt()
        scale, of_patches = torch.where(deviation > 1e-6 + 1e-5 * self.mean.abs(), 1 / deviation, 0).split(self.widths)
        standard = centred[:, : len(scale)] * scale
        variances, axes = torch.linalg.eigh((standard.T @ standard).double() / len(features))
        self.matrix = scale[:, None] * (axes * (variances.clamp(min=0) + shrinkage).rsqrt() @ axes.T).float()
        self.scale = of_patches / (1 + shrinkage) ** 0.5

    def forward(self, features: Tensor) -> Tensor:
        return self._times(features - self.mean, self.matrix)

    def folded_into(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """A linear layer on whitened features as one on raw features, which saves whitening every row."""
        folded = self._times(weight, self.matrix.T)
        return folded, bias - folded @ self.mean

    def _times(self, rows: Tensor, matrix: Tensor) -> Tensor:
        if not len(self.scale):
            return rows @ matrix
        own, of_patches = rows.split(self.widths, 1)
        return torch.cat([own @ matrix, of_patches * self.scale], 1)
