import itertools
from dataclasses import dataclass

import pytest
import torch


@dataclass
class Case:
    """A small problem, with answers by plain enumeration."""

    unary: torch.Tensor
    edges: torch.Tensor
    weights: torch.Tensor
    compatibility: torch.Tensor | None = None

    def solve(self, solver, **options):
        return solver(self.unary, self.edges, self.weights, compatibility=self.compatibility, **options)

    def to(self, *where):
        unary = self.unary.to(*where)
        compatibility = None if self.compatibility is None else self.compatibility.to(unary)
        return Case(unary, self.edges.to(unary.device), self.weights.to(unary), compatibility)

    def tables(self):
        """(E, K, K) costs of each edge."""
        labels = self.unary.shape[1]
        compatibility = 1 - torch.eye(labels) if self.compatibility is None else self.compatibility
        weights = (self.weights if self.weights.ndim == 2 else self.weights[:, None])[:, :, None, None]
        return (weights * compatibility).masked_fill(weights == 0, 0).sum(dim=1)

    def energy(self, labellings):
        first, second = self.edges
        pairs = self.tables()[torch.arange(len(first)), labellings[..., first], labellings[..., second]]
        return self.unary[torch.arange(len(self.unary)), labellings].sum(dim=-1) + pairs.sum(dim=-1)

    def enumerate(self):
        nodes, labels = self.unary.shape
        labellings = torch.tensor(list(itertools.product(range(labels), repeat=nodes)))
        return labellings, self.energy(labellings)

    def optimum(self):
        return self.enumerate()[1].min().item()

    def log_marginals(self, temperature=1.0):
        labellings, energies = self.enumerate()
        scores = torch.empty_like(self.unary)
        for node, label in itertools.product(*map(range, self.unary.shape)):
            chosen = -energies[labellings[:, node] == label]
            scores[node, label] = temperature * (chosen / temperature).logsumexp(0) if temperature else chosen.max()
        return scores.log_softmax(dim=1)


def _random_case(seed, pairwise="potts", *, nodes=6, labels=3, loops=0, scale=1.0, hard=False):
    """A random tree plus up to `loops` edges, with weights of both signs. `hard` forbids some labels and pairs."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    def below(limit):
        return int(torch.randint(limit, (), generator=generator))

    pairs = {(below(node), node) for node in range(1, nodes)}
    pairs |= {(below(node), node) for node in (1 + below(nodes - 1) for _ in range(loops))}
    edges = torch.tensor([pair[:: 1 - 2 * below(2)] for pair in sorted(pairs)], dtype=torch.int64).view(-1, 2).T
    terms = (2,) if pairwise == "terms" else ()
    compatibility = None if pairwise == "potts" else normal(*terms, labels, labels)
    case = Case(normal(nodes, labels), edges, scale * normal(len(pairs), *terms), compatibility)
    if hard:  # Label 0 everywhere stays possible.
        case.unary[:, 1:][normal(nodes, labels - 1) > 0.5] = torch.inf
        if compatibility is not None:
            case.weights = case.weights.abs()
            compatibility[..., 1:][normal(*terms, labels, labels - 1) > 0.6] = torch.inf
    return case


def _join(cases):
    offsets = torch.tensor([0, *(len(case.unary) for case in cases)]).cumsum(0)
    edges = torch.cat([case.edges + offset for case, offset in zip(cases, offsets, strict=False)], dim=1)
    order = torch.randperm(edges.shape[1], generator=torch.Generator().manual_seed(0))
    weights = torch.cat([case.weights for case in cases])[order]
    return Case(torch.cat([case.unary for case in cases]), edges[:, order], weights, cases[0].compatibility), offsets


@pytest.fixture
def random_case():
    return _random_case


@pytest.fixture
def join():
    """Makes (one disjoint graph with its edges shuffled, offsets) from cases that share a compatibility."""
    return _join


@pytest.fixture(params=["potts", "matrix", "terms"])
def pairwise(request):
    return request.param
