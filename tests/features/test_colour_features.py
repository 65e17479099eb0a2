import numpy as np
import pytest
import torch
from skimage.color import rgb2luv

from tests.superpixels.pictures import DESCRIBERS, partition, picture

pytestmark = pytest.mark.parametrize("describe", DESCRIBERS)


def test_mean_and_spread_are_those_of_scikit_images_luv(describe):
    image, regions = picture(40, 57), partition(40, 57, 12)
    rgb = image.permute(1, 2, 0).numpy()
    values = np.dstack([rgb / 255, rgb2luv(rgb)])
    members = [values[regions == region] for region in regions.unique()]
    described = describe(image, regions)
    np.testing.assert_allclose(described.colour, [own.mean(0) for own in members], atol=1e-3, rtol=0)
    np.testing.assert_allclose(described.colour_spread, [own[:, 3:].std(0) for own in members], atol=1e-3, rtol=0)


def test_a_bright_flat_region_has_no_spread(describe):
    image = torch.tensor([250, 240, 20], dtype=torch.uint8)[:, None, None].repeat(1, 30, 40)
    assert describe(image, partition(30, 40, 3)).colour_spread.max() < 2e-3
