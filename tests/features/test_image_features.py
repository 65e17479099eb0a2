from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
import pytest
import torch

from jointseg.errors import InputError
from jointseg.features.image import RegionImage, describe_images, describe_regions
from jointseg.owners import Owners
from jointseg.pooling import pooling_backend
from jointseg.superpixels import quickshift
from jointseg.superpixels.colour_spaces import to_colours
from tests.superpixels.pictures import describe_fused, partition, picture


def assert_same(one, other, tolerance=0.0):
    one, other = (vars(each) | {"owners": each.owners.frame} for each in (one, other))
    torch.testing.assert_close(one, other, atol=tolerance, rtol=tolerance, check_device=False)


def batch_of(images):
    sizes = [len(image.area) for image in images]
    shifted = [
        vars(image) | {"regions": image.regions + first, "edges": image.edges + first}
        for image, first in zip(images, accumulate([0, *sizes]), strict=False)
    ]
    names = shifted[0].keys() - {"owners"}
    columns = {name: torch.cat([each[name] for each in shifted], int(name == "edges")) for name in names}
    return RegionImage(owners=Owners.of(sizes, torch.device("cpu")), **columns)


@pytest.mark.parametrize("backend", ["torch", "torch_scatter"])
@pytest.mark.parametrize("seed", range(8))
def test_a_batch_through_the_definitions_equals_its_images_through_the_fused_kernels(seed, backend, device):
    if backend == "torch_scatter":
        pytest.importorskip("torch_scatter")
    size = np.random.default_rng(seed).integers(1, 8 * seed + 3, 2).tolist()
    images = torch.stack([picture(*size, seed + i) for i in range(3)])
    maps = torch.stack([partition(*size, count, seed) for count in (9, 1, 200)])
    with pooling_backend(backend):
        batch = describe_regions(to_colours(images.to(device)), maps.to(device))
    assert_same(batch, batch_of([*map(describe_fused, images, maps)]), tolerance=1e-3)


def test_a_batch_in_interleaved_memory_equals_its_images(device):
    images = torch.stack([picture(37, 50, seed) for seed in range(3)]).to(device)
    batch = describe_images(images.contiguous(memory_format=torch.channels_last), 0.4, 1.5, 10, 4)
    assert torch.equal(batch.regions[0], quickshift(images[0], 0.4, 1.5, 10, 4))
    assert_same(batch, batch_of([describe_images(image[None], 0.4, 1.5, 10, 4) for image in images]), tolerance=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (20, 21)])
@pytest.mark.parametrize("max_dist", [0, 20])
@pytest.mark.parametrize("brightness", [0, 1])
def test_tiny_and_black_images_and_one_pixel_regions_have_finite_features(size, max_dist, brightness, device):
    described = describe_images(picture(*size)[None].to(device) * brightness, max_dist=max_dist)
    assert described.area.sum() == size[0] * size[1]
    assert all(value.isfinite().all() for name, value in vars(described).items() if name != "owners")


def test_the_number_of_threads_changes_no_bit():
    images, before, results = picture(90, 131)[None], torch.get_num_threads(), []
    try:
        for threads in 1, 2, 3, 40:
            torch.set_num_threads(threads)
            results.append(describe_images(images))
    finally:
        torch.set_num_threads(before)
    for described in results[1:]:
        assert_same(described, results[0])


def test_several_python_threads_may_call_at_once():
    batches = [picture(60, 80, seed)[None] for seed in range(12)]
    with ThreadPoolExecutor(4) as callers:
        for images, described in zip(batches, list(callers.map(describe_images, batches)), strict=True):
            assert_same(described, describe_images(images))


def test_float_images_are_refused():
    with pytest.raises(InputError, match="give uint8"):
        describe_images(torch.zeros(1, 3, 4, 4))
