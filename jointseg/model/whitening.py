"""Normalising features with statistics of the training frames."""

import torch
from torch import Tensor, nn

DAMPED_AXES = 64


class Whitening(nn.Module):
    """Centres features and decorrelates them, which lets a few hundred steps of Adam converge.

    The P columns from a backbone come after the C others. They are too many for a full matrix, so they are scaled, and
    only their strongest axes are damped. Where they stand alone, scaling by itself generalises better.
    """

    mean: Tensor  # (C + P,)
    matrix: Tensor  # (C, C)
    scale: Tensor  # (P,)
    axes: Tensor  # (P, A) the scaled columns are multiplied by I - axes axes'

    def __init__(self, width: int, patch_width: int = 0) -> None:
        super().__init__()
        self.widths = [width, patch_width]
        self.register_buffer("mean", torch.zeros(width + patch_width))
        self.register_buffer("matrix", torch.zeros(width, width))
        self.register_buffer("scale", torch.zeros(patch_width))
        self.register_buffer("axes", torch.zeros(patch_width, min(DAMPED_AXES, patch_width) if width else 0))

    def fit(self, features: Tensor, shrinkage: float) -> None:
        """Fit to (N, C + P) features. One that never varies in training is ignored from then on."""
        if len(features) < 2:
            return
        self.mean = features.mean(0)
        centred = features - self.mean
        deviation = centred.square().mean(0).sqrt()
        scale = torch.where(deviation > 1e-6 + 1e-5 * self.mean.abs(), 1 / deviation, 0)
        own, of_patches = centred.mul_(scale).split(self.widths, 1)
        variances, axes = torch.linalg.eigh((own.T @ own).double() / len(features))
        self.matrix = scale[: len(axes), None] * (axes * (variances.clamp(min=0) + shrinkage).rsqrt() @ axes.T).float()
        self.scale = scale[len(axes) :] / (1 + shrinkage) ** 0.5
        if count := min(self.axes.shape[1], len(features)):
            _, spreads, axes = torch.svd_lowrank(of_patches, count)
            variances = spreads.square() / len(features) + shrinkage
            self.axes[:, :count] = axes * (1 - (variances[-1] / variances).sqrt()).sqrt()  # down to the weakest's

    def fold(self, weight: Tensor) -> Tensor:
        """An (M, C + P) weight on whitened features as one on centred features, which saves whitening every row."""
        if not len(self.scale):
            return weight @ self.matrix.T
        own, of_patches = weight.split(self.widths, 1)
        return torch.cat([own @ self.matrix.T, (of_patches - of_patches @ self.axes @ self.axes.T) * self.scale], 1)

    def folded_into(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """A linear layer on whitened features as one on raw features."""
        folded = self.fold(weight)
        return folded, bias - folded @ self.mean
