"""One mean-field update and its gradient, fused, in float32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from jointseg.crf.cpu.layout import Incidence, incidence_of, padded_tables, padded_unary
from jointseg.crf.cpu.rows import Shape, shape_of
from jointseg.crf.problem import Problem
from jointseg.kernels import kernel, spread
from jointseg.kernels.exponentials import exp2
from jointseg.kernels.lanes import fill_like, load, lowest, store, total, where

BLOCK = 512  # Nodes that a thread takes at a time. Sums are made block by block, whatever the number of threads.
NEGLIGIBLE = 30.0  # A label this far above the best gets probability 0, so that products stay clear of denormals.
LOG2_E = math.log2(math.e)


def fused_update(problem: Problem) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """The map from padded (N, W) energies to the next ones, and the energies to start from."""
    unary, tables = padded_unary(problem), padded_tables(problem)
    if problem.compatibility is None:
        tables = tables - 1  # -I, as in the definition
    incidence = incidence_of(problem.edges.numpy(), len(unary))
    return lambda beliefs: _Update.apply(beliefs, unary, problem.weights, tables, incidence), unary


class _Update(torch.autograd.Function):
    """unary + L(softmax(-beliefs)). L is linear and symmetric, so the backward pass applies it too."""

    @staticmethod
    def forward(ctx: Any, beliefs: Tensor, unary: Tensor, weights: Tensor, tables: Tensor, graph: Incidence) -> Tensor:
        marginals, updated = torch.empty_like(unary), torch.empty_like(unary)
        _over_nodes(_softmin, beliefs, marginals)
        _over_nodes(_add_pair_costs, marginals, unary, weights, tables, *graph, _each_term(weights), False, updated)
        ctx.save_for_backward(marginals, weights, tables)
        ctx.graph = graph
        return updated

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        marginals, weights, tables = ctx.saved_tensors
        upstream = upstream.contiguous()
        to_beliefs = to_weights = to_tables = None
        if ctx.needs_input_grad[0]:
            to_beliefs = torch.empty_like(marginals)
            terms = _each_term(weights)
            _over_nodes(_add_pair_costs, upstream, marginals, weights, tables, *ctx.graph, terms, True, to_beliefs)
        if ctx.needs_input_grad[2] or ctx.needs_input_grad[3]:
            to_weights, to_tables = torch.empty_like(weights), torch.zeros_like(tables)
            blocks = tables.new_zeros(math.ceil(len(marginals) / BLOCK), *tables.shape[1:])
            _over_nodes(_pair_gradients, upstream, marginals, weights, tables, *ctx.graph, to_weights, blocks)
            # The two halves of `tables` are one matrix and its transpose, so one half can take the whole gradient.
            to_tables[1] = torch.from_numpy(blocks.numpy().sum(axis=0))
        return to_beliefs, upstream, to_weights, to_tables, None


def _each_term(weights: Tensor) -> tuple[int, ...]:
    """A tuple's length is known to the compiler, which then unrolls the loops over terms."""
    return (0,) * weights.shape[1]


def _over_nodes(function: Callable[..., None], *arguments: Any) -> None:
    """Run a kernel, whose first array has a row for each node, on whole blocks of nodes."""
    arrays = [value.detach().numpy() if isinstance(value, Tensor) else value for value in arguments]
    nodes, shape = len(arrays[0]), shape_of(arrays[0])
    spread(lambda start, stop: function(start * BLOCK, min(stop * BLOCK, nodes), shape, *arrays), -(-nodes // BLOCK))


@kernel
def _softmin(start: int, stop: int, shape: Shape, beliefs: np.ndarray, marginals: np.ndarray) -> None:
    for node in range(start, stop):
        row = load(beliefs, node, shape)
        excess = row - lowest(row)
        shares = where(excess < NEGLIGIBLE, exp2(excess * -LOG2_E), 0.0)
        store(marginals, node, shares * (np.float32(1) / total(shares)))


@kernel
def _add_pair_costs(
    start: int,
    stop: int,
    shape: Shape,
    values: np.ndarray,
    own: np.ndarray,
    weights: np.ndarray,
    tables: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    edges: np.ndarray,
    each_term: tuple[int, ...],
    backwards: bool,
    result: np.ndarray,
) -> None:
    """Forwards, `own` is the unary, added to L(values). Backwards, it is the marginals, to pull L(values) through."""
    terms, labels = len(each_term), tables.shape[2]
    gathered = np.empty((2, terms, 8 * len(shape)), np.float32)  # weighted sums of the neighbours' rows
    for node in range(start, stop):
        row = load(own, node, shape)
        zero = fill_like(row, 0.0)
        for slot in range(2 * terms):
            store(gathered, slot, zero)
        for entry in range(starts[2 * node], starts[2 * node + 2]):
            other, edge = load(values, neighbours[entry], shape), edges[entry]
            slot = terms * (entry >= starts[2 * node + 1])
            for term in range(terms):
                store(gathered, slot + term, load(gathered, slot + term, shape) + weights[edge, term] * other)
        as_first, as_second = zero, zero
        for label in range(labels):
            for term in range(terms):
                as_first += gathered[0, term, label] * load(tables, term * labels + label, shape)
                as_second += gathered[1, term, label] * load(tables, (terms + term) * labels + label, shape)
        costs = as_first + as_second
        store(result, node, row * (total(row * costs) - costs) if backwards else row + costs)


@kernel
def _pair_gradients(
    start: int,
    stop: int,
    shape: Shape,
    upstream: np.ndarray,
    marginals: np.ndarray,
    weights: np.ndarray,
    tables: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    edges: np.ndarray,
    to_weights: np.ndarray,
    to_blocks: np.ndarray,
) -> None:
    """Differentiate the sum, over edges (i, j) and terms, of w (g_i C q_j + q_i C g_j): g is upstream, q marginals."""
    _, terms, labels, _ = tables.shape
    for node in range(start, stop):
        zero = fill_like(load(upstream, node, shape), 0.0)
        for term in range(terms):
            g_times_c, q_times_c, sum_of_g, sum_of_q = zero, zero, zero, zero
            for label in range(labels):
                costs = load(tables, (terms + term) * labels + label, shape)
                g_times_c += upstream[node, label] * costs
                q_times_c += marginals[node, label] * costs
            for entry in range(starts[2 * node], starts[2 * node + 1]):
                g, q = load(upstream, neighbours[entry], shape), load(marginals, neighbours[entry], shape)
                weight = weights[edges[entry], term]
                to_weights[edges[entry], term] = total(g_times_c * q + q_times_c * g)
                sum_of_g += weight * g
                sum_of_q += weight * q
            first = (node // BLOCK * terms + term) * labels
            for label in range(labels):
                so_far = load(to_blocks, first + label, shape) + upstream[node, label] * sum_of_q
                store(to_blocks, first + label, so_far + marginals[node, label] * sum_of_g)
