import numpy as np
import pytest
from skimage.measure import regionprops

from tests.superpixels.pictures import DESCRIBERS, partition, picture


@pytest.mark.parametrize("describe", DESCRIBERS)
@pytest.mark.parametrize("size", [(40, 57), (3, 2000)])
def test_area_centre_and_extent_are_scikit_images_moments(describe, size):
    regions = partition(*size, 40)
    expected = regionprops(regions.numpy() + 1)
    described = describe(picture(*size), regions)
    assert described.area.tolist() == [region.area for region in expected]
    np.testing.assert_allclose(described.centre, [region.centroid[::-1] for region in expected], atol=1e-3)
    extent = [region.moments_central[[0, 1, 2], [2, 1, 0]] / region.area for region in expected]
    np.testing.assert_allclose(described.extent, extent, rtol=1e-4, atol=1e-3)
