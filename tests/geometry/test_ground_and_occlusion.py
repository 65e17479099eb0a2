import numpy as np
import pytest
import torch
from scipy.ndimage import minimum_filter1d
from scipy.spatial.transform import Rotation

from jointseg.geometry.ground import level
from jointseg.geometry.occlusion import hidden
from jointseg.geometry.voxels import voxelise
from jointseg.geometry.windows import window_min
from tests.frames import alone


@pytest.mark.parametrize(("pitch", "roll", "height"), [(0, 0, 1.6), (8, -4, 0.5), (-25, 5, 3.0)])
def test_levelling_recovers_heights_for_a_tilted_camera(device, pitch, roll, height):
    rng = np.random.default_rng(0)
    ground = np.column_stack([rng.uniform(-8, 8, 5000), rng.uniform(3, 30, 5000), rng.normal(0, 0.01, 5000)])
    hedge = np.column_stack([rng.uniform(8, 12, 5000), rng.uniform(3, 30, 5000), rng.uniform(0.8, 6, 5000)])
    reflections = ground[:20] - [0, 0, 2]
    right, forward, up = np.vstack([ground, hedge, reflections]).T
    seen = Rotation.from_euler("xz", [pitch, roll], degrees=True).apply(np.column_stack([right, height - up, forward]))
    error = level(*alone(torch.tensor(seen, dtype=torch.float32, device=device)))[:, 2].cpu().numpy() - up
    assert np.ptp(error) < 0.1
    # The plane rests on the lowest point of each square metre, which on a slope is half a metre downhill.
    assert abs(error.mean()) < 0.03 + 0.5 * np.tan(np.radians(abs(pitch) + abs(roll)))


def rays(ring_degrees):
    elevation, azimuth = np.radians(np.meshgrid(np.arange(-12, 12, ring_degrees), np.arange(-30, 30, 0.2)))
    return np.column_stack(
        [np.tan(azimuth).ravel(), (np.tan(elevation) / np.cos(azimuth)).ravel(), np.ones(azimuth.size)]
    )


@pytest.mark.parametrize("ring_degrees", [0.4, 2.0])
def test_only_points_behind_a_board_are_hidden(device, ring_degrees):
    board = rays(ring_degrees) * 5
    board = board[(abs(board[:, :2]) < 0.6).all(1)]
    wall = rays(ring_degrees) * 20 + [0.02, 0.2 * ring_degrees, 0]
    found = hidden(*alone(torch.tensor(np.vstack([wall, board]), device=device).float())).cpu().numpy()
    off_axis = abs(wall[:, :2]).max(1) / 4  # where each wall point's ray crosses the board
    assert found[: len(wall)][off_axis < 0.4].all()
    assert not found[: len(wall)][off_axis > 0.65].any() and not found[len(wall) :].any()


def test_ground_at_a_grazing_angle_hides_nothing():
    down = rays(0.4)[rays(0.4)[:, 1] > 0.025]
    assert not hidden(*alone(torch.tensor(down * 1.6 / down[:, 1:2], dtype=torch.float32))).any()


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 3), (5, 0), (2, 2), (5, 5)])
@pytest.mark.parametrize("dim", [-2, -1])
def test_window_minima_equal_scipys(dim, before, after):
    grid, size = np.random.default_rng(0).normal(size=(7, 12)), before + after + 1
    expected = minimum_filter1d(grid, size, dim, mode="constant", cval=np.inf, origin=before - size // 2)
    np.testing.assert_array_equal(window_min(torch.tensor(grid), dim, before, after), expected)


def test_voxels_equal_numpys_unique_cells():
    points = np.random.default_rng(0).uniform(-3, 3, (2000, 3))
    cells, expected = np.unique(np.floor(points / 0.7), axis=0, return_inverse=True)
    found, owners = voxelise(*alone(torch.tensor(points)), 0.7)
    assert len(owners) == len(cells) and np.array_equal(found, expected.ravel())
