from itertools import product

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from jointseg.features.gabor import ANGLES, ENERGY_FLOOR, SIGMA, WAVELENGTHS
from jointseg.superpixels import quickshift
from tests.superpixels.pictures import DESCRIBERS, partition, picture

pytestmark = pytest.mark.parametrize("describe", DESCRIBERS)
BANK = list(product(WAVELENGTHS, ANGLES))


def opencv_features(image, regions):
    """Full-size two-dimensional filters, at every pixel."""
    grey = cv2.cvtColor(image.permute(1, 2, 0).numpy(), cv2.COLOR_RGB2GRAY) / 255
    index, means = regions.flatten().numpy(), []
    for wavelength, angle in BANK:
        shape = (2 * round(3 * SIGMA * wavelength) + 1,) * 2, SIGMA * wavelength, np.radians(angle)
        envelope = cv2.getGaborKernel(*shape, 1e9, 1, 0)
        parts = [cv2.getGaborKernel(*shape, wavelength, 1, phase) / envelope.sum() for phase in (0, np.pi / 2)]
        parts = [part - envelope * part.sum() / envelope.sum() for part in parts]
        energy = np.hypot(*(cv2.filter2D(grey, -1, part, borderType=cv2.BORDER_REPLICATE) for part in parts))
        means.append(np.bincount(index, energy.ravel()) / np.bincount(index))
    return np.log(np.stack(means, 1) + ENERGY_FLOOR)


def assert_near_opencv(describe, image, regions):
    """The pyramid and the shorter filters may move the energy by 10% in the median, and by 30% for 19 values in 20."""
    error = np.abs(describe(image, regions).gabor.numpy() - opencv_features(image, regions))
    assert np.median(error, 0).max() < 0.1
    assert np.quantile(error, 0.95) < 0.3


def test_energy_is_near_opencvs(describe):
    assert_near_opencv(describe, picture(121, 163), partition(121, 163, 80))


def test_energy_of_a_real_street_is_near_opencvs(describe, data):
    path = min((data / "kitti2015/training/image_2").iterdir())
    image = torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1)[:, 100:, 300:800]
    assert_near_opencv(describe, image, quickshift(image))


def test_a_wave_excites_its_own_filter_most_and_by_half_its_amplitude(describe):
    v, u = np.indices((128, 128))
    middle = torch.zeros(128, 128, dtype=torch.int32)
    middle[40:88, 40:88] = 1
    for channel, (wavelength, angle) in enumerate(BANK):
        travelled = u * np.cos(np.radians(angle)) + v * np.sin(np.radians(angle))
        wave = 255 * (0.5 + 0.4 * np.sin(2 * np.pi * travelled / wavelength))
        energy = describe(torch.from_numpy(wave.round()).byte().repeat(3, 1, 1), middle).gabor[1].exp()
        assert energy.argmax() == channel
        assert energy[channel].item() == pytest.approx(0.2, rel=0.06)


def test_brightness_alone_has_no_energy(describe):
    features = describe(torch.full((3, 20, 30), 255, dtype=torch.uint8), partition(20, 30, 3)).gabor
    np.testing.assert_allclose(features, np.log(ENERGY_FLOOR), atol=1e-3)
