"""One message along one edge, from the sender's row of energies. Callers normalise it.

A repulsive Potts edge charges -w for agreeing, not w for differing, which keeps the cheaper choice finely rounded.
"""

import math

import numpy as np

from jointseg.crf.cpu.rows import Row, Shape, first_at_most, replaced
from jointseg.crf.problem import INFINITE
from jointseg.kernels import inlined
from jointseg.kernels.exponentials import exp2, log2
from jointseg.kernels.lanes import fill_like, load, lowest, maximum, minimum, store, total

LOG_2 = math.log(2)


@inlined
def potts_minimum(cavity: Row, weight: float) -> Row:
    """Max-product. `cavity` has a minimum of zero."""
    if weight >= 0:
        return minimum(cavity, weight)
    best = first_at_most(cavity, 0.0)
    others = replaced(fill_like(cavity, 0.0), best, lowest(replaced(cavity, best, INFINITE)))
    return minimum(cavity - weight, others)


@inlined
def potts_soft_minimum(cavity: Row, weight: float, temperature: float) -> Row:
    """Sum-product, for weights of any sign and size. `cavity` has a minimum of zero."""
    bit = temperature * np.float32(LOG_2)  # the energy that halves a probability
    rate = np.float32(-1) / bit
    best = first_at_most(cavity, 0.0)
    shares = exp2(cavity * rate)
    rivals = replaced(cavity, best, INFINITE)
    runner_up = lowest(rivals)
    rest = replaced(total(shares) - shares, best, total(exp2((rivals - runner_up) * rate)))
    others = replaced(fill_like(cavity, 0.0), best, runner_up) - bit * log2(rest) + max(weight, np.float32(0))
    same = cavity - min(weight, np.float32(0))
    smaller = minimum(same, others)
    return smaller - bit * log2(exp2((maximum(same, others) - smaller) * rate) + 1.0)


@inlined
def edge_costs(tables: np.ndarray, weights: np.ndarray, edge: int, end: int, label: int, shape: Shape) -> Row:
    """What an edge charges the labels at `end` when its other end has `label`. `tables` is (2, M, K, W)."""
    _, terms, labels, _ = tables.shape
    costs = weights[edge, 0] * load(tables, end * terms * labels + label, shape)
    for term in range(1, terms):
        costs += weights[edge, term] * load(tables, (end * terms + term) * labels + label, shape)
    return costs


@inlined
def table_minimum(
    cavity: Row, tables: np.ndarray, weights: np.ndarray, edge: int, end: int, scratch: np.ndarray, shape: Shape
) -> Row:
    """Max-product towards `end`. Leaves the K rows that it compared at the top of the (K + 1, W) `scratch`."""
    labels = tables.shape[2]
    store(scratch, labels, cavity)
    message = fill_like(cavity, np.inf)
    for label in range(labels):
        row = edge_costs(tables, weights, edge, end, label, shape) + scratch[labels, label]
        store(scratch, label, row)
        message = minimum(message, row)
    return message


@inlined
def softened(message: Row, scratch: np.ndarray, temperature: float, shape: Shape) -> Row:
    """Turn the result of `table_minimum` into sum-product's."""
    bit = temperature * np.float32(LOG_2)
    rate = np.float32(1) / bit
    shares = fill_like(message, 0.0)
    for label in range(len(scratch) - 1):
        shares += exp2((message - load(scratch, label, shape)) * rate)
    return message - bit * log2(shares)
