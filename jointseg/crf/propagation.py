"""Loopy belief propagation, with one temperature from sum-product to max-product.

Messages are energies with a minimum of zero, stored as (E, 2, K): [e, s] is the one that arrives at edges[s, e].
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from jointseg.crf.cpu.layout import suits_kernels
from jointseg.crf.cpu.propagation import fused_propagate
from jointseg.crf.fixed_point import iterate
from jointseg.crf.problem import FORBIDDEN, INFINITE, Problem, check_schedule, make_problem, no_labelling_error
from jointseg.crf.results import Marginals, marginals_from
from jointseg.errors import InputError

# Edges go in chunks whose intermediate tensors hold this many numbers: in cache on the CPU, few launches on a GPU.
CPU_CHUNK, GPU_CHUNK = 2**19, 2**25


def belief_propagation(
    unary: Tensor,
    edges: Tensor,
    weights: Tensor,
    iterations: int = 10,
    temperature: float = 1.0,
    *,
    compatibility: Tensor | None = None,
    offsets: Tensor | None = None,
    damping: float | None = None,
    tolerance: float | None = None,
) -> Marginals:
    """Marginals by parallel message passing: exact on trees, and differentiable in unary, weights and compatibility.

    Args:
        unary: (N, K) energies; +inf forbids a label.
        edges: (2, E) node indices, each edge once.
        weights: (E,), or (E, M) for a sum of M terms.
        iterations: the most that run.
        temperature: softens the minimum inside messages. 1 gives marginals, and 0 normalised max-marginals.
        compatibility: (K, K) or (M, K, K) costs, indexed by the labels of edges[0] and edges[1]. Potts by default.
        offsets: (B + 1,) first node of each graph of a batch, then N.
        damping: the share of its old value that a message keeps. By default (1 - temperature) / 4, because
            max-product oscillates on loops far more readily than sum-product.
        tolerance: a graph stops once none of its messages changes by more than this.
    """
    if not 0 <= temperature <= 1:
        raise InputError(f"temperature: must be from 0 (max-product) to 1 (sum-product), not {temperature}")
    damping = (1 - temperature) / 4 if damping is None else damping
    check_schedule(iterations, tolerance, damping)
    problem = make_problem(unary, edges, weights, compatibility, offsets).with_finite_pairs(INFINITE)
    propagate = fused_propagate if suits_kernels(problem) and not problem.needs_gradient else _propagate
    with torch.autocast(unary.device.type, enabled=False):
        beliefs, residual, counts = propagate(problem, iterations, temperature, damping, tolerance)
    if problem.has_forbidden_pairs and (beliefs >= FORBIDDEN).all(dim=1).any():
        raise no_labelling_error()
    return marginals_from(problem, beliefs, residual, counts)


def _propagate(
    problem: Problem, iterations: int, temperature: float, damping: float, tolerance: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns (N, K) beliefs as energies, and each graph's (B,) residual and (B,) number of iterations."""
    labels = problem.unary.shape[1]
    receivers = problem.edges.T.flatten()

    def beliefs(messages: Tensor) -> Tensor:
        return problem.unary.index_add(0, receivers, messages.view(-1, labels))

    def update(messages: Tensor) -> Tensor:
        # What each end believes without this edge. A label that the edge has ruled out stays ruled out.
        cavities = beliefs(messages).index_select(0, receivers).view_as(messages) - messages.clamp(max=FORBIDDEN)
        cavities = cavities.view(-1, 2, labels)
        return _InChunks.apply(cavities, problem.weights, problem.compatibility, temperature).flatten(1)

    silence = problem.unary.new_zeros(len(problem.weights), 2 * labels)
    graph_of_edge = problem.graph_of_node[problem.edges[0]]
    messages, residual, counts = iterate(
        update, silence, graph_of_edge, problem.graph_count, iterations, damping, tolerance
    )
    return beliefs(messages), residual, counts


class _InChunks(torch.autograd.Function):
    """`_messages` on a chunk of edges at a time, recomputed in the backward pass, so that no (E, K, K) tensor exists.

    torch.utils.checkpoint keeps small records between the chunks' buffers, which fragments the heap by gigabytes.
    """

    @staticmethod
    def forward(
        ctx: Any, cavities: Tensor, weights: Tensor, compatibility: Tensor | None, temperature: float
    ) -> Tensor:
        count, _, labels = cavities.shape
        numbers_per_edge = 2 * labels * (1 if compatibility is None else labels)
        size = math.ceil((CPU_CHUNK if cavities.is_cpu else GPU_CHUNK) / numbers_per_edge)
        ctx.chunks, ctx.temperature = [slice(start, start + size) for start in range(0, count, size)], temperature
        ctx.save_for_backward(cavities, weights, compatibility)
        messages = torch.empty_like(cavities)
        for chunk in ctx.chunks:
            messages[chunk] = _messages(cavities[chunk], weights[chunk], compatibility, temperature)
        return messages

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        cavities, weights, compatibility = ctx.saved_tensors
        to_cavities, to_weights = torch.empty_like(cavities), torch.empty_like(weights)
        if compatibility is not None:
            compatibility = compatibility.detach().requires_grad_(ctx.needs_input_grad[2])
        for chunk in ctx.chunks:
            cavity, weight = (tensor[chunk].detach().requires_grad_() for tensor in (cavities, weights))
            with torch.enable_grad(), torch.autocast(upstream.device.type, enabled=False):
                _messages(cavity, weight, compatibility, ctx.temperature).backward(upstream[chunk])
            to_cavities[chunk], to_weights[chunk] = cavity.grad, weight.grad
        return to_cavities, to_weights, None if compatibility is None else compatibility.grad, None


def _messages(cavities: Tensor, weights: Tensor, compatibility: Tensor | None, temperature: float) -> Tensor:
    """New (E, 2, K) messages, from the (E, 2, K) energies at both ends and (E, M) weights."""
    if compatibility is None:
        messages = _potts_messages(cavities.flip(1), weights[:, :, None], temperature)
    else:
        costs = torch.einsum("em,mkl->ekl", weights, compatibility)
        to_first = _soft_minimum(costs + cavities[:, 1, None, :], 2, temperature).squeeze(2)
        to_second = _soft_minimum(costs + cavities[:, 0, :, None], 1, temperature).squeeze(1)
        messages = torch.stack([to_first, to_second], dim=1)
    return (messages - messages.amin(dim=2, keepdim=True)).clamp(max=INFINITE)


def _potts_messages(cavities: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """In O(K): the sender either takes the same label, or pays the weight and takes any other."""
    lowest, best = cavities.min(dim=2, keepdim=True)
    cavities = cavities - lowest
    others = torch.zeros_like(cavities)
    if temperature:
        shares = _relative_probability(cavities, temperature)
        others = -temperature * (shares.sum(dim=2, keepdim=True) - shares).scatter(2, best, 1.0).log()
    # Taking the best label's share from the total would cancel, so its rivals are summed afresh.
    others = others.scatter(2, best, _soft_minimum(cavities.scatter(2, best, INFINITE), 2, temperature))
    shift = weights.detach().clamp(max=0)  # keeps the cheaper choice near zero, where rounding is finest
    return _soft_minimum(torch.stack([cavities - shift, others + (weights - shift)]), 0, temperature)[0]


def _soft_minimum(energies: Tensor, dim: int, temperature: float) -> Tensor:
    """-T log sum exp(-energies / T) along `dim`, which is kept."""
    if not temperature:
        return energies.amin(dim, keepdim=True)
    lowest = energies.detach().amin(dim, keepdim=True)
    return lowest - temperature * _relative_probability(energies - lowest, temperature).sum(dim, keepdim=True).log()


def _relative_probability(excess: Tensor, temperature: float) -> Tensor:
    """exp(-excess / T), floored below float64's precision, because underflow is slow."""
    return (excess / -temperature).clamp(min=-45).exp()
