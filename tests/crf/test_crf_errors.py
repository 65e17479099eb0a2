"""Bad input raises an error that starts with the argument's name."""

import pytest
import torch
from torch import inf, nan, tensor

from jointseg.crf import belief_propagation, mean_field, trws
from jointseg.errors import InputError

GOOD = {"unary": torch.zeros(3, 2), "edges": tensor([[0, 1], [1, 2]]), "weights": torch.ones(2)}
ONLY_EQUAL = tensor([[0, inf], [inf, 0]])

FAULTS = [
    ("unary", {"unary": torch.zeros(3)}),
    ("unary", {"unary": torch.zeros(3, 0)}),
    ("unary", {"unary": torch.zeros(3, 2).long()}),
    ("unary", {"unary": torch.zeros(3, 2).numpy()}),
    ("unary", {"unary": tensor([[0, 0], [0, nan], [0, 0]])}),
    ("unary", {"unary": tensor([[0, 0], [0, -inf], [0, 0]])}),
    ("unary", {"unary": tensor([[0, 0], [inf, inf], [0, 0]])}),
    ("edges", {"edges": torch.zeros(3, 2).long()}),
    ("edges", {"edges": GOOD["edges"].float()}),
    ("edges", {"edges": tensor([[0, 1], [1, 3]])}),
    ("edges", {"edges": tensor([[0, -1], [1, 2]])}),
    ("edges", {"edges": tensor([[0, 1], [1, 9]]), "offsets": tensor([0, 3])}),
    ("edges", {"edges": tensor([[0, 1], [1, 1]])}),
    ("edges", {"offsets": tensor([0, 2, 3])}),
    ("edges", {"unary": torch.zeros(0, 2)}),
    ("weights", {"weights": torch.ones(3)}),
    ("weights", {"weights": torch.ones(2, 2)}),
    ("weights", {"weights": torch.ones(2, 2), "compatibility": torch.ones(3, 2, 2)}),
    ("weights", {"weights": torch.ones(2, device="meta")}),
    ("weights", {"weights": tensor([1, nan])}),
    ("weights", {"weights": tensor([1, inf])}),
    ("weights", {"weights": tensor([1.0, -1]), "compatibility": ONLY_EQUAL}),
    ("compatibility", {"compatibility": torch.ones(3, 3)}),
    ("compatibility", {"compatibility": tensor([[0, nan], [1, 0]])}),
    ("compatibility", {"compatibility": -ONLY_EQUAL}),
    ("offsets", {"offsets": tensor([0])}),
    ("offsets", {"offsets": tensor([1, 3])}),
    ("offsets", {"offsets": tensor([0, 2])}),
    ("offsets", {"offsets": tensor([0, 4, 3])}),
    ("iterations", {"iterations": -1}),
    ("tolerance", {"tolerance": nan}),
]


@pytest.mark.parametrize(("name", "fault"), FAULTS)
def test_the_error_names_the_argument(name, fault):
    for solver in (mean_field, belief_propagation, trws):
        with pytest.raises(InputError, match=f"^{name}:"):
            solver(**GOOD | fault)


@pytest.mark.parametrize(
    ("solver", "name", "value"),
    [(mean_field, "damping", 1), (belief_propagation, "damping", -0.1), (belief_propagation, "temperature", -1)],
)
def test_settings_out_of_range_are_named(solver, name, value):
    with pytest.raises(InputError, match=f"^{name}:"):
        solver(**GOOD, **{name: value})


@pytest.mark.parametrize("solver", [belief_propagation, trws])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_contradictory_constraints_are_reported(solver, dtype):
    unary = tensor([[0, inf], [0, 0], [inf, 0]], dtype=dtype)
    with pytest.raises(InputError, match=r"^compatibility:.*forbid every labelling"):
        solver(**GOOD | {"unary": unary, "compatibility": ONLY_EQUAL})
