"""Putting lengths on a scale that a classifier can use."""

import torch
from torch import Tensor


def signed_log(values: Tensor, unit: float | Tensor) -> Tensor:
    """Linear below `unit` and logarithmic above it, so that a kerb and a house both register."""
    return torch.log1p(values.abs() / unit).copysign(values)


def log_range(xyz: Tensor) -> Tensor:
    """(N,) for (N, 3) levelled points."""
    return torch.hypot(xyz[:, 0], xyz[:, 1]).clamp(min=2).log()
