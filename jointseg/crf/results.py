"""What the solvers return. Figures are scalars, or (B,) with one for each graph when `offsets` is given."""

import math
from dataclasses import dataclass

from torch import Tensor

from jointseg.crf.problem import FORBIDDEN, Problem


@dataclass(frozen=True)
class Marginals:
    log_marginals: Tensor  # (N, K), normalised; -inf for an impossible label
    residual: Tensor  # largest change in the last iteration, in units of energy; inf if none ran
    iterations: Tensor  # how many ran

    @property
    def labels(self) -> Tensor:
        """(N,) the most probable label of each node."""
        return self.log_marginals.argmax(dim=1)


@dataclass(frozen=True)
class Labelling:
    labels: Tensor  # (N,)
    energy: Tensor  # of these labels, in float64
    lower_bound: Tensor  # no labelling has less energy; in float64
    iterations: Tensor  # how many ran


def marginals_from(problem: Problem, beliefs: Tensor, residual: Tensor, iterations: Tensor) -> Marginals:
    """Normalise (N, K) energies. `residual` and `iterations` are (B,)."""
    if problem.has_forbidden_labels or problem.has_forbidden_pairs:
        beliefs = beliefs.masked_fill(beliefs >= FORBIDDEN, math.inf)
    log_marginals = (-beliefs).log_softmax(dim=1).to(problem.result_dtype)
    return Marginals(log_marginals, problem.per_graph(residual), problem.per_graph(iterations))
