"""The damped iteration that mean-field and belief propagation share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from jointseg.crf.problem import FORBIDDEN


def iterate(
    update: Callable[[Tensor], Tensor],
    state: Tensor,
    graph_of_row: Tensor,
    graph_count: int,
    iterations: int,
    damping: float,
    tolerance: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Apply `update` to a (rows, columns) state of energies. Each graph stops by itself at the tolerance.

    Returns the state, and each graph's (B,) residual and (B,) number of iterations.
    """
    residual = state.new_full((graph_count,), math.inf)
    counts = graph_of_row.new_zeros(graph_count)
    running = torch.ones_like(counts, dtype=torch.bool)
    for iteration in range(1, iterations + 1):
        previous, state = state, update(state)
        if damping:
            state = state.lerp(previous, damping)
        counts += running
        if tolerance is not None or iteration == iterations:
            change = (state.detach().clamp(max=FORBIDDEN) - previous.detach().clamp(max=FORBIDDEN)).abs_().amax(dim=1)
            largest = torch.zeros_like(residual).scatter_reduce_(0, graph_of_row, change, "amax")
            residual = largest.where(running, residual)
        if tolerance is not None:
            state = state.where(running[graph_of_row, None], previous)
            running = residual > tolerance
            if not running.any():
                break
    return state, residual, counts
