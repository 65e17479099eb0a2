import numpy as np
import pytest
import torch
from scipy.ndimage import correlate1d, uniform_filter
from skimage.measure import block_reduce

from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.features.context import WIDE_STEPS, Context
from jointseg.features.edges import CONTRAST, region_edges, voxel_edges
from jointseg.features.image import describe_images
from jointseg.features.points import Surface, point_features, pool_surface
from jointseg.features.structure import DARK, structure_features, texture_map
from jointseg.features.terrain import terrain_features
from jointseg.features.voxels import describe_voxels
from tests.frames import alone


@pytest.fixture(scope="module")
def image():
    return describe_images(SyntheticStreets(frames=1, size=(48, 128))[0].image[None])


def grid(*axes):
    return torch.cartesian_prod(*(torch.arange(*axis, dtype=torch.float32) for axis in axes))


def test_a_floor_a_wall_and_a_pole_have_the_expected_shape_and_height(device):
    floor, wall = grid((0, 3, 0.1), (0, 3, 0.1), (1,)), grid((20, 21), (0, 3, 0.1), (0, 3, 0.1))
    xyz = torch.cat([floor, wall, grid((40, 41), (1,), (0, 4, 0.02))])
    surface, which = point_features(*alone(xyz.to(device)))
    linear, planar, scatter, _, _, normal_up, axis_up, height = surface.features[which].cpu().T
    on_floor, on_wall, on_pole = xyz[:, 0] < 10, xyz[:, 0] == 20, xyz[:, 0] == 40
    assert planar[~on_pole].median() > 0.8 and linear[on_pole].min() > 0.98 and scatter.max() < 0.02
    assert normal_up[on_floor].min() > 0.999 and normal_up[on_wall].max() < 0.001 and axis_up[on_pole].min() > 0.999
    torch.testing.assert_close(height, xyz[:, 2])


def test_an_empty_region_borrows_the_nearest_point_and_knows_how_far_it_is():
    surface = Surface(torch.tensor([[1.0], [3], [10]]), torch.zeros(3, 3), *alone(torch.zeros(3, 3)))
    pixels, centres = torch.tensor([[0.0, 0], [2, 0], [50, 0]]), torch.tensor([[1.0, 0], [5, 4], [49, 0], [50, 30]])
    pooled = pool_surface(surface, torch.arange(3), torch.tensor([0, 0, 2]), pixels, *alone(centres))
    assert pooled.features.flatten().tolist() == [2, 3, 10, 10]
    assert pooled.distance.tolist() == [0, 5, 0, 30]


def test_a_kerb_marks_all_the_ground_behind_it(device):
    xyz = grid((-8, 8, 0.25), (3, 20, 0.25), (1,))
    xyz[xyz[:, 0] >= 4, 2] = 0.12
    up = torch.tensor([0.0, 0, 1]).expand_as(xyz)
    features = terrain_features(xyz.to(device), up.to(device), *alone(xyz[:, :0].to(device))).cpu()
    behind_kerb, above_lane = 0.02 * features[:, 7].expm1(), 0.03 * features[:, 10].expm1()
    torch.testing.assert_close(behind_kerb, xyz[:, 2])
    torch.testing.assert_close(above_lane, xyz[:, 2])


def test_voxel_edges_are_the_nearest_neighbours_once_each_with_the_upper_first(device):
    xyz = torch.rand(300, 3, generator=torch.Generator().manual_seed(0)) * 8
    voxels = describe_voxels(xyz.to(device), *alone(torch.zeros(300, device=device)), 0.2)
    centres, (upper, lower) = voxels.surface.xyz.cpu().double(), voxel_edges(voxels).index.cpu()
    nearest = torch.cdist(centres, centres).argsort(1)[:, 1:5].tolist()
    expected = {tuple(sorted((own, other))) for own, others in enumerate(nearest) for other in others}
    assert sorted(map(tuple, torch.stack([upper, lower], 1).sort(1).values.tolist())) == sorted(expected)
    assert (centres[upper, 2] >= centres[lower, 2]).all()


def test_the_contrast_term_falls_with_the_squared_rgb_difference(image):
    edges = region_edges(image)
    squared = (image.colour[edges.index[0], :3] - image.colour[edges.index[1], :3]).square().sum(1)
    torch.testing.assert_close(edges.features[:, CONTRAST], (-squared / (2 * squared.mean())).exp())


def test_wide_context_is_a_power_of_the_random_walk_matrix(image):
    walk = 0.05 * torch.eye(len(image.area))
    walk[tuple(image.edges)] = walk[tuple(image.edges.flip(0))] = image.boundary_length
    expected = (walk / walk.sum(1, keepdim=True)).matrix_power(WIDE_STEPS) @ image.colour
    torch.testing.assert_close(Context(image)(image.colour)[1], expected, atol=1e-3, rtol=1e-4)


def test_coherence_and_energy_equal_the_structure_tensors_eigenvalues(device):
    rgb = np.random.default_rng(0).uniform(0, 255, (3, 20, 30))
    gradient = [correlate1d(np.log(rgb.mean(0) + DARK), [-1, 0, 1], axis, mode="nearest") for axis in (0, 1)]
    tensor = [[uniform_filter(block_reduce(a * b, 2, np.mean), 3, mode="nearest") for a in gradient] for b in gradient]
    low, high = np.linalg.eigvalsh(np.transpose(tensor, (2, 3, 0, 1))).transpose(2, 0, 1)
    found = texture_map(torch.tensor(rgb, dtype=torch.float32, device=device)[:, None])[:, 0].cpu()
    np.testing.assert_allclose(found[0], np.log(low + high + 1e-4), atol=1e-3)
    np.testing.assert_allclose(found[3], (high - low) / (low + high + 1e-4), atol=1e-3)


def test_upright_stripes_read_as_upright_at_every_scale():
    stripes = (128 + 100 * (torch.arange(131) / 6).sin()).byte().expand(3, 67, 131)
    for rgb, sign in ((stripes, 1), (stripes.mT, -1)):
        assert (sign * structure_features(rgb[None], describe_images(rgb[None]))[:, 1::7] > 0.95).all()
