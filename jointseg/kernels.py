"""How CPU kernels are compiled, and how they use several cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import torch

# Multiply-adds may fuse but sums keep their order, so vector lanes and leftover elements give the same bits.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="jointseg-kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)


def spread(function: Callable[..., Any], count: int, *arguments: Any) -> list[Any]:
    """Call `function(start, stop, *arguments)` on shares of range(count), one for each of torch's threads."""
    shares = max(1, min(torch.get_num_threads(), count))
    bounds = [count * share // shares for share in range(shares + 1)]
    others = [_workers().submit(function, bounds[i], bounds[i + 1], *arguments) for i in range(1, shares)]
    return [function(0, bounds[1], *arguments), *(other.result() for other in others)]
