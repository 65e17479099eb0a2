"""How CPU kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

# Numba watches only a kernel's own file. These hold functions or constants that kernels in other files compile in.
_SHARED = ("kernels/*.py", "crf/cpu/messages.py", "crf/cpu/rows.py", "crf/problem.py", "superpixels/plan.py")

# Multiply-adds may fuse but sums keep their order, so vector lanes and leftover elements give the same bits.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

# For the helpers of kernels: wide vectors stay in registers only if the call disappears.
inlined = register_jitable(forceinline=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and again after a change to the function's file or to a shared one."""
    options = {"cache": True, "nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    compiled: Any = numba.njit(**options)(function)
    # Numba has no public hook. It checks the version before it reads an old entry, whose types may no longer exist.
    compiled._cache._cache_file._version += _shared_digest()
    return compiled


@cache
def _shared_digest() -> str:
    package = Path(__file__).parents[1]
    paths = [path for pattern in _SHARED for path in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
