import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

from jointseg.geometry import neighbours
from jointseg.geometry.neighbours import nearest, nearest_in_blocks
from jointseg.owners import Owners
from tests.frames import alone

SEARCHES = pytest.mark.parametrize("search", [nearest, nearest_in_blocks])


def cloud(rng, kind, count, dimensions):
    points = rng.normal(size=(count, dimensions))
    shaped = {
        "blob": points,
        "lattice": (2 * points).round(),  # full of ties and duplicates
        "heavy tails": points / rng.uniform(1e-4, 1, (count, 1)),
        "line": points[:, :1] * np.ones(dimensions),
        "far from the origin": points + 3000,
        "one place": 0 * points,
    }
    return torch.tensor(shaped[kind], dtype=torch.float32)


def assert_nearest(found, points, queries, k):
    points, queries, found = points.double().numpy(), queries.double().numpy(), found.cpu().numpy()
    expected = cKDTree(points).query(queries, k)[0].reshape(-1, k)
    np.testing.assert_allclose(np.linalg.norm(points[found] - queries[:, None], axis=2), expected, rtol=1e-5)
    assert (np.diff(np.sort(found)) > 0).all()


@SEARCHES
@pytest.mark.parametrize("kind", ["blob", "lattice", "heavy tails", "line", "far from the origin", "one place"])
def test_distances_equal_those_of_scipy(search, kind, device):
    rng = np.random.default_rng(0)
    for count in (1, 2, 7, 8, 9, 17, 65, 300, 3001):
        dimensions, k = rng.integers(2, 4), int(rng.integers(1, min(count, 40) + 1))
        points, queries = cloud(rng, kind, count, dimensions), cloud(rng, kind, rng.integers(1, 200), dimensions) * 1.5
        assert_nearest(search(*alone(points.to(device)), k), points, points, k)
        assert_nearest(search(*alone(points.to(device)), k, alone(queries.to(device))), points, queries, k)


def test_blocks_are_exact_when_memory_and_the_first_round_are_too_small(monkeypatch, device):
    monkeypatch.setattr(neighbours, "DISTANCES_AT_ONCE", 50_000)
    monkeypatch.setattr(neighbours, "FIRST_BLOCKS", 1)
    points = cloud(np.random.default_rng(1), "heavy tails", 2100, 3)
    assert_nearest(nearest_in_blocks(*alone(points.to(device)), 90), points, points, 90)


def test_a_point_is_its_own_first_neighbour_even_among_duplicates(device):
    points = cloud(np.random.default_rng(2), "lattice", 500, 2)
    assert nearest(*alone(points.to(device)), 5)[:, 0].tolist() == list(range(500))


@pytest.mark.parametrize("sizes", [[(3, 2)], [(4, 0)], [(2100, 70), (1, 5), (40, 0), (900, 300), (4, 1), (9, 0)]])
def test_each_query_keeps_to_its_frame_and_repeats_the_first_where_points_run_out(sizes, device):
    rng, k = np.random.default_rng(4), 5
    points, queries = ([cloud(rng, "blob", size, 3) for size in column] for column in zip(*sizes, strict=True))
    batches = [(torch.cat(each).to(device), Owners.of([*map(len, each)], device)) for each in (points, queries)]
    found, first = nearest(*batches[0], k, batches[1]).cpu(), 0
    for own, asked, rows in zip(points, queries, found.split(batches[1][1].sizes), strict=True):
        expected = torch.cdist(asked.double(), own.double()).argsort(1)[:, :k] + first
        assert torch.equal(rows, torch.cat([expected, expected[:, :1].expand(-1, k)], 1)[:, :k])
        first += len(own)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -1e30])
def test_invalid_coordinates_are_refused_on_the_cpu(value):
    with pytest.raises(ValueError, match="finite"):
        nearest(*alone(torch.tensor([[0, 0], [1, value]])), 1)


def test_ties_do_not_depend_on_the_thread_count(monkeypatch):
    points = cloud(np.random.default_rng(3), "lattice", 1001, 3)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(nearest(*alone(points), 9))
    assert torch.equal(*results)
