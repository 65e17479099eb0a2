"""Rows of values, reduced per segment."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from jointseg.errors import InputError

Backend = Literal["auto", "torch", "torch_scatter"]
Reduction = Literal["sum", "mean", "min", "max"]

_backend: ContextVar[Backend] = ContextVar("pooling", default="auto")


@cache
def _has_torch_scatter() -> bool:
    return find_spec("torch_scatter") is not None


@contextmanager
def pooling_backend(backend: Backend) -> Iterator[None]:
    """Choose what `pool` runs on. `auto` is torch-scatter on CUDA where it is installed, and otherwise torch."""
    if backend == "torch_scatter" and not _has_torch_scatter():
        raise InputError("pooling is set to torch_scatter, which is not installed; install it or set pooling to auto")
    token = _backend.set(backend)
    try:
        yield
    finally:
        _backend.reset(token)


def pool(values: Tensor, segments: Tensor, count: int, reduce: Reduction = "mean") -> Tensor:
    """Reduce (N, C) values to (count, C), by the (N,) segment of each row. Empty segments give zero."""
    backend = _backend.get()
    if backend == "torch_scatter" or (backend == "auto" and values.is_cuda and _has_torch_scatter()):
        from torch_scatter import segment_csr

        # Sorted segments, because `scatter` is not deterministic on CUDA and `segment_csr` is.
        ordered, order = segments.sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(count + 1, device=values.device, dtype=ordered.dtype))
        return segment_csr(values[order], starts, reduce=reduce)

    pooled = values.new_zeros(count, values.shape[1])
    index = segments.long()[:, None].expand_as(values)
    if reduce in ("min", "max"):
        return pooled.scatter_reduce(0, index, values, f"a{reduce}", include_self=False)
    pooled = pooled.scatter_add(0, index, values)
    if reduce == "mean":
        sizes = values.new_zeros(count).index_add(0, segments, values.new_ones(len(values)))
        return pooled / sizes.clamp(min=1)[:, None]
    return pooled


class WeightedMean:
    """Weighted means of chosen rows, for each of `count` segments. Built once, it applies to any table of rows.

    Args:
        segments, rows, weights: (N,) each. Entry n adds row `rows[n]` to segment `segments[n]`.
    """

    def __init__(self, segments: Tensor, rows: Tensor, weights: Tensor, count: int) -> None:
        ordered, order = segments.int().sort(stable=True)
        self.starts = torch.searchsorted(ordered, torch.arange(count, device=ordered.device, dtype=torch.int32))
        self.rows = rows.index_select(0, order)
        totals = pool(weights[:, None], segments, count, "sum")[:, 0]
        self.weights = weights.index_select(0, order) / totals.index_select(0, ordered).clamp(min=1e-12)

    def __call__(self, table: Tensor) -> Tensor:
        """(M, C) -> (count, C). Empty segments give zero."""
        return embedding_bag(self.rows, table.contiguous(), self.starts, mode="sum", per_sample_weights=self.weights)
