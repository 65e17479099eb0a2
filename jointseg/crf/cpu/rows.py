"""One row of label costs, held in vector registers as `Lanes`.

A row's width is part of its type: a kernel takes a `shape`, a tuple with one entry for each register, and is compiled
once for each width.
"""

import math
from typing import Any

import numpy as np

from jointseg.kernels import inlined
from jointseg.kernels.lanes import lowest, positions, where
from jointseg.kernels.vector_type import REGISTER_BYTES

Row = Any
Shape = tuple[int, ...]


def padded_width(labels: int, itemsize: int) -> int:
    lanes = REGISTER_BYTES // itemsize
    return math.ceil(labels / lanes) * lanes


def shape_of(array: np.ndarray) -> Shape:
    """The `shape` of the rows of an array whose last axis is padded."""
    return (0,) * (array.shape[-1] * array.itemsize // REGISTER_BYTES)


@inlined
def first_at_most(row: Row, limit: float) -> float:
    """The position of the first number that does not exceed `limit`."""
    return lowest(where(row > limit, np.inf, positions(row)))


@inlined
def replaced(row: Row, position: float, value: float) -> Row:
    distance = positions(row) - position
    return where(distance * distance < 0.5, value, row)
