import cv2
import numpy as np
import pytest
import torch
from skimage.color import rgb2lab, rgb2luv

from jointseg.superpixels.colour_spaces import to_colours, to_colours_fused, to_lab_fused


@pytest.mark.parametrize("convert", [to_colours_fused, lambda image: to_colours(image[None])], ids=["fused", "torch"])
def test_colours_are_scikit_images_and_grey_is_opencvs(convert):
    levels = torch.tensor([*range(12), *range(15, 256, 12)], dtype=torch.uint8)
    pixels = torch.cartesian_prod(levels, levels, levels).view(len(levels), -1, 3)
    colours, rgb = convert(pixels.permute(2, 0, 1)), pixels.numpy()
    np.testing.assert_allclose(colours.rgb.squeeze().permute(1, 2, 0), rgb / 255, atol=1e-6)
    np.testing.assert_allclose(colours.lab.squeeze().permute(1, 2, 0), rgb2lab(rgb), atol=1e-3)
    np.testing.assert_allclose(colours.uv.squeeze().permute(1, 2, 0), rgb2luv(rgb)[..., 1:], atol=1e-3)
    np.testing.assert_array_equal(colours.grey.squeeze(), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def test_rounding_floats_to_16_bits_moves_lab_by_under_a_hundredth():
    image = torch.rand(3, 50, 70, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(to_lab_fused(image), rgb2lab(image.double().numpy(), channel_axis=0), atol=0.01)
