import cv2
import numpy as np
import pytest
import torch

from jointseg.features.gradient import MAGNITUDE_FLOOR
from tests.superpixels.pictures import DESCRIBERS, partition, picture

pytestmark = pytest.mark.parametrize("describe", DESCRIBERS)


def test_histogram_and_magnitude_are_those_of_opencvs_sobel(describe):
    image, regions = picture(40, 57), partition(40, 57, 12)
    grey = cv2.cvtColor(image.permute(1, 2, 0).numpy(), cv2.COLOR_RGB2GRAY) / 255
    du, dv = (cv2.Sobel(grey, -1, *axis, scale=1 / 8, borderType=cv2.BORDER_REPLICATE) for axis in ((1, 0), (0, 1)))
    degrees, magnitude = (np.degrees(np.arctan2(dv, du)) + 11.25) % 180, np.hypot(du, dv)
    for region, features in enumerate(describe(image, regions).gradient):
        own = regions.numpy() == region
        votes = np.histogram(degrees[own], 8, (0, 180), weights=magnitude[own])[0]
        expected = [*votes / votes.sum(), np.log(magnitude[own].mean() + MAGNITUDE_FLOOR)]
        np.testing.assert_allclose(features, expected, atol=1e-5)


def test_a_flat_region_votes_for_no_direction(describe):
    features = describe(torch.full((3, 9, 9), 77, dtype=torch.uint8), partition(9, 9, 1)).gradient
    np.testing.assert_allclose(features, [[0] * 8 + [np.log(MAGNITUDE_FLOOR)]] * 2, rtol=1e-6)
