import numpy as np
import pytest
import torch

from jointseg.features.shape import local_shape, local_shape_in_torch
from jointseg.geometry.neighbours import nearest
from tests.frames import alone


def around(points, k):
    return local_shape(points, nearest(*alone(points), k))


BOTH = pytest.mark.parametrize("shape_of", [local_shape, local_shape_in_torch])


def shapes(shape_of, sets, device):
    """The shape of each of (Q, k, 3) sets of points, as arrays."""
    points = torch.as_tensor(sets, dtype=torch.float32, device=device)
    rows = torch.arange(points.numel() // 3, device=device).view(points.shape[:2])
    return [part.cpu().numpy() for part in shape_of(points.reshape(-1, 3), rows)]


@BOTH
def test_axes_and_spreads_equal_those_of_eigh(shape_of, device):
    rng = np.random.default_rng(0)
    rotations = np.linalg.qr(rng.normal(size=(2000, 3, 3)))[0]
    sets = (rng.normal(size=(2000, 12, 3)) * 10 ** rng.uniform(-3, 1, (2000, 1, 3)) @ rotations + 70).astype(np.float32)
    variances, axes = np.linalg.eigh(np.stack([np.cov(each.T.astype(float), bias=True) for each in sets]))
    spread, normal, direction = shapes(shape_of, sets, device)
    np.testing.assert_allclose(spread, np.sqrt(variances[:, ::-1]), rtol=1e-5)
    np.testing.assert_allclose(abs((normal * axes[:, :, 0]).sum(1)), 1, atol=1e-6)
    np.testing.assert_allclose(abs((direction * axes[:, :, 2]).sum(1)), 1, atol=1e-6)


@BOTH
def test_a_plane_gives_its_normal_and_a_line_its_direction(shape_of, device):
    first, second, third = np.array([[2, 1, 2], [-2, 2, 1], [1, 2, -2]]) / 3
    square, line = [first, -first, second, -second], [-3 * third, -third, third, 3 * third]
    spread, normal, direction = shapes(shape_of, np.array([square, line]), device)
    np.testing.assert_allclose(spread, [[0.5**0.5, 0.5**0.5, 0], [5**0.5, 0, 0]], atol=1e-6)
    assert abs(normal[0] @ third) == pytest.approx(1) and abs(direction[1] @ third) == pytest.approx(1)


@BOTH
@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_degenerate_sets_still_give_perpendicular_unit_axes(shape_of, k, device):
    sets = np.random.default_rng(k).integers(-1, 2, (3000, k, 3)).astype(float)
    sets[0], sets[1], sets[2] = 5, np.vstack([np.eye(3), -np.eye(3)])[:k], 1e-30 * sets[2]
    spread, normal, direction = shapes(shape_of, sets, device)
    assert (np.diff(spread) <= 0).all() and (spread >= 0).all() and spread[0].max() < 1e-12
    np.testing.assert_allclose(np.linalg.norm([normal, direction], axis=2), 1, atol=1e-6)
    np.testing.assert_allclose((normal * direction).sum(1), 0, atol=1e-6)
    np.testing.assert_allclose((sets * normal[:, None]).sum(2).std(1), spread[:, 2], atol=1e-6)


def test_a_floor_and_a_wall_each_get_their_own_normal(device):
    floor = torch.rand(200, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 1, 0])
    normal = around(torch.cat([floor, floor.roll(1, 1) + 5]).to(device), 10).normal.abs().cpu()
    torch.testing.assert_close(normal, torch.tensor([[0.0, 0, 1], [1, 0, 0]]).repeat_interleave(200, 0))


def test_no_points_give_no_shapes(device):
    assert [part.shape for part in around(torch.zeros(0, 3, device=device), 30)] == [(0, 3)] * 3


def test_an_empty_neighbourhood_is_refused():
    with pytest.raises(ValueError, match="at least one"):
        local_shape(torch.zeros(0, 3), torch.zeros(2, 0, dtype=torch.int64))
