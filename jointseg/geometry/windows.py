"""Minima over sliding windows of grids, which are the last two dimensions of a tensor."""

import torch
from torch import Tensor


def window_min(grid: Tensor, dim: int, before: int, after: int) -> Tensor:
    """The minimum of each cell, the `before` cells before it and the `after` cells after it along `dim` (-2 or -1)."""
    padding = (0, 0, before, after) if dim == -2 else (before, after)
    result = torch.nn.functional.pad(grid, padding, value=torch.inf)
    covered, width = 1, before + after + 1
    while covered < width:  # doubling the window takes log(width) passes
        step = min(covered, width - covered)
        length = result.shape[dim] - step
        result = torch.minimum(result.narrow(dim, 0, length), result.narrow(dim, step, length))
        covered += step
    return result


def square_min(grid: Tensor, radius: int) -> Tensor:
    return window_min(window_min(grid, -2, radius, radius), -1, radius, radius)
