import cv2
import numpy as np
import pytest
import torch
from skimage.feature import graycomatrix, graycoprops

from tests.superpixels.pictures import DESCRIBERS, partition, picture

pytestmark = pytest.mark.parametrize("describe", DESCRIBERS)


@pytest.mark.parametrize("size", [(40, 57), (1, 60), (60, 1)])
def test_statistics_are_scikit_images(describe, size):
    image, regions = picture(*size), partition(*size, 6)
    levels = cv2.cvtColor(image.permute(1, 2, 0).numpy(), cv2.COLOR_RGB2GRAY) // 16
    for region, features in enumerate(describe(image, regions).glcm):
        masked = np.where(regions == region, levels, 16)  # a 17th level, cut from the matrix, for the other regions
        matrix = graycomatrix(masked, [1], np.arange(4) * np.pi / 4, 17, symmetric=True)[:16, :16].sum(3, keepdims=True)
        expected = [graycoprops(matrix, name).item() for name in ("contrast", "homogeneity", "energy", "correlation")]
        np.testing.assert_allclose(features, expected if matrix.any() else [0, 1, 1, 1], atol=1e-5)


def test_flat_and_one_pixel_regions_look_alike(describe):
    described = describe(torch.full((3, 20, 20), 200, dtype=torch.uint8), partition(20, 20, 1))
    assert described.area.tolist() == [399, 1]
    assert described.glcm.tolist() == [[0, 1, 1, 1]] * 2
