"""Normalising features with statistics of the training frames."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class Whitening(nn.Module):
    """Centres features and decorrelates them, which lets a few hundred steps of Adam converge."""

    mean: Tensor  # (C,)
    matrix: Tensor  # (C, C)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("matrix", torch.eye(width))

    def fit(self, features: Tensor, shrinkage: float) -> None:
        """Fit to (N, C) features. One that never varies in training is ignored from then on."""
        if len(features) < 2:
            self.matrix.zero_()
            return
        deviation, self.mean = torch.std_mean(features, 0)
        scale = torch.where(deviation > 1e-6 + 1e-5 * self.mean.abs(), 1 / deviation, 0)
        standard = (features - self.mean) * scale
        variances, axes = torch.linalg.eigh((standard.T @ standard).double() / len(features))
        self.matrix = scale[:, None] * (axes * (variances.clamp(min=0) + shrinkage).rsqrt() @ axes.T).float()

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.matrix

    def then(self, weight: Tensor, bias: Tensor, features: Tensor) -> Tensor:
        """`linear(self(features), weight, bias)`, without the cost of whitening every row."""
        folded = weight @ self.matrix.T
        return linear(features, folded, bias - folded @ self.mean)
