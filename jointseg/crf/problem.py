"""An energy to run inference on, checked once and put in the one form that the solvers read."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from jointseg.errors import InputError

# Inside the differentiable solvers a finite number stands for infinity, so that inf - inf and 0 * inf never arise.
# Sums and damped shares of it stay above FORBIDDEN, which is what marks a label as impossible.
INFINITE = 1e30
FORBIDDEN = 1e20


@dataclass(frozen=True)
class Problem:
    """A batch of B graphs with N nodes, E edges, K labels and M pairwise terms, in float32 or float64."""

    unary: Tensor  # (N, K), at most INFINITE
    edges: Tensor  # (2, E) int64
    weights: Tensor  # (E, M)
    compatibility: Tensor | None  # (M, K, K), or None for Potts
    offsets: Tensor  # (B + 1,) first node of each graph, then N
    graph_of_node: Tensor  # (N,)
    has_forbidden_labels: bool
    has_forbidden_pairs: bool
    batched: bool  # whether the caller gave offsets, and so expects one figure for each graph
    result_dtype: torch.dtype

    @property
    def graph_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def needs_gradient(self) -> bool:
        inputs = (self.unary, self.weights, self.compatibility)
        return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in inputs)

    def per_graph(self, values: Tensor) -> Tensor:
        """(B,) figures as the caller expects them: a scalar unless there were offsets."""
        return values if self.batched else values[0]

    def to(self, device: str, dtype: torch.dtype) -> "Problem":
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        moved: dict[str, Any] = {
            name: tensor.to(device, dtype if tensor.is_floating_point() else None) for name, tensor in tensors.items()
        }
        return replace(self, **moved)

    def with_finite_pairs(self, penalty: float) -> "Problem":
        """Move infinite compatibility entries to terms of their own, which cost `penalty` or more."""
        if self.compatibility is None or not self.has_forbidden_pairs:
            return self
        forbidden = self.compatibility >= FORBIDDEN
        penalties = (penalty * self.weights.clamp(min=1)).clamp(max=INFINITE) * (self.weights > 0)
        return replace(
            self,
            weights=torch.cat([self.weights, penalties], dim=1),
            compatibility=torch.cat([self.compatibility.masked_fill(forbidden, 0), forbidden.to(self.unary.dtype)]),
        )


def make_problem(
    unary: Tensor, edges: Tensor, weights: Tensor, compatibility: Tensor | None, offsets: Tensor | None
) -> Problem:
    """Check the arguments that all solvers share, with one host synchronisation."""
    _check_types(unary=unary, edges=edges, weights=weights, compatibility=compatibility, offsets=offsets)
    _check_shapes(unary, edges, weights, compatibility, offsets)
    dtype = torch.promote_types(unary.dtype, torch.float32)
    if weights.ndim == 1:
        weights = weights[:, None]
        compatibility = None if compatibility is None else compatibility[None]
    if offsets is None:
        bounds = torch.arange(2, device=unary.device) * len(unary)
        graph_of_node = bounds.new_zeros(len(unary))
    else:
        bounds = offsets.to(unary.device, torch.int64).contiguous()
        graph_of_node = torch.bucketize(torch.arange(len(unary), device=unary.device), bounds[1:], right=True)
    problem = Problem(
        unary=unary.to(dtype),
        edges=edges.long().contiguous(),
        weights=weights.to(dtype).contiguous(),
        compatibility=None if compatibility is None else compatibility.to(dtype),
        offsets=bounds,
        graph_of_node=graph_of_node,
        has_forbidden_labels=False,
        has_forbidden_pairs=False,
        batched=offsets is not None,
        result_dtype=unary.dtype,
    )
    forbids_labels, forbids_pairs = _check_values(problem)
    unary = problem.unary.clamp(max=INFINITE) if forbids_labels else problem.unary
    return replace(problem, unary=unary, has_forbidden_labels=forbids_labels, has_forbidden_pairs=forbids_pairs)


def check_schedule(iterations: int, tolerance: float | None, damping: float = 0.0) -> None:
    if iterations < 0:
        raise InputError(f"iterations: must be 0 or more, not {iterations}")
    if tolerance is not None and not tolerance >= 0:
        raise InputError(f"tolerance: must be 0 or more, not {tolerance}")
    if not 0 <= damping < 1:
        raise InputError(f"damping: must be at least 0 and less than 1, not {damping}")


def no_labelling_error() -> InputError:
    return InputError("compatibility: with unary, its infinite entries forbid every labelling; make some finite")


def _check_types(**arguments: Tensor | None) -> None:
    device = None
    for name, tensor in arguments.items():
        if tensor is None and name in ("compatibility", "offsets"):
            continue
        if not isinstance(tensor, Tensor):
            raise InputError(f"{name}: expected a tensor, not {type(tensor).__name__}")
        if name == "unary" and not tensor.is_floating_point():
            raise InputError(f"unary: expected floating-point energies, not {tensor.dtype}")
        if name in ("edges", "offsets") and tensor.dtype not in (torch.int32, torch.int64):
            raise InputError(f"{name}: expected int32 or int64 node indices, not {tensor.dtype}")
        device = device or tensor.device
        if name != "offsets" and tensor.device != device:
            raise InputError(f"{name}: is on {tensor.device} but unary is on {device}; move them to one device")


def _check_shapes(
    unary: Tensor, edges: Tensor, weights: Tensor, compatibility: Tensor | None, offsets: Tensor | None
) -> None:
    if unary.ndim != 2 or unary.shape[1] == 0:
        raise InputError(f"unary: expected shape (nodes, labels) with at least one label, not {tuple(unary.shape)}")
    if edges.ndim != 2 or len(edges) != 2:
        raise InputError(f"edges: expected shape (2, edges), not {tuple(edges.shape)}")
    labels = unary.shape[1]
    terms: tuple[int, ...] = ()
    if compatibility is not None:
        if compatibility.ndim not in (2, 3) or compatibility.shape[-2:] != (labels, labels) or not len(compatibility):
            raise InputError(
                f"compatibility: expected shape ({labels}, {labels}) or (terms, {labels}, {labels}), "
                f"as unary has {labels} labels, not {tuple(compatibility.shape)}"
            )
        terms = tuple(compatibility.shape[:-2])
    if weights.shape != (expected := (edges.shape[1], *terms)):
        raise InputError(
            f"weights: expected shape {expected}, one for each edge and compatibility matrix, "
            f"not {tuple(weights.shape)}"
        )
    if offsets is not None and (offsets.ndim != 1 or len(offsets) < 2):
        raise InputError(f"offsets: expected shape (graphs + 1,), as in [0, {len(unary)}], not {tuple(offsets.shape)}")


@torch.no_grad()
def _check_values(problem: Problem) -> tuple[bool, bool]:
    """Raise for the first fault. Returns whether some label is forbidden, and whether some pair of labels is."""
    unary, edges, weights, offsets = problem.unary, problem.edges, problem.weights, problem.offsets
    nodes = len(unary)
    # Each entry is true where all is well. Extremes are cheaper than masks, and NaN fails every comparison.
    sound: dict[str, Tensor] = {}
    forbids_labels = unary.new_zeros((), dtype=torch.bool)
    if nodes:
        forbids_labels = unary.max() >= FORBIDDEN
        lowest, highest = unary.amin(dim=1).aminmax()
        sound["unary: holds NaN or -inf; to fix a node, give its other labels +inf"] = lowest > -FORBIDDEN
        sound["unary: some node has every label forbidden (+inf); leave each at least one"] = highest < FORBIDDEN
    if problem.batched:
        message = f"offsets: must start at 0, never fall, and end at the number of nodes, {nodes}"
        sound[message] = (offsets[0] == 0) & (offsets[-1] == nodes) & (offsets.diff() >= 0).all()
    if len(weights):
        lowest, highest = edges.aminmax()
        sound[f"edges: a node index is out of range; unary has {nodes} nodes"] = (lowest >= 0) & (highest < nodes)
        sound["edges: an edge joins a node to itself; add its cost to unary instead"] = (edges[0] - edges[1]).all()
        message = "weights: holds NaN or infinity; for a hard constraint, put +inf in compatibility"
        sound[message] = weights.abs().max() < FORBIDDEN
        if problem.batched and nodes:
            graphs = problem.graph_of_node.take(edges.clamp(0, nodes - 1))
            sound["edges: an edge joins two graphs; shift each graph's edges by its entry in offsets"] = (
                graphs[0] == graphs[1]
            ).all()
    forbidding = torch.zeros(1, dtype=torch.bool, device=unary.device)  # (M,) terms that hold an infinite entry
    if problem.compatibility is not None:
        sound["compatibility: holds NaN or -inf; only +inf is allowed"] = problem.compatibility.min() > -FORBIDDEN
        forbidding = problem.compatibility.amax(dim=(1, 2)) >= FORBIDDEN
        message = "weights: a negative weight would turn +inf in compatibility into -inf; keep it at 0 or more"
        sound[message] = ~((weights < 0) & forbidding).any()
    *verdicts, any_label, any_pair = torch.stack([*sound.values(), forbids_labels, forbidding.any()]).tolist()
    for message, verdict in zip(sound, verdicts, strict=True):
        if not verdict:
            raise InputError(message)
    return any_label, any_pair
