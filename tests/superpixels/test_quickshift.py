import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.segmentation import quickshift as skimage_quickshift
from sklearn.metrics import adjusted_rand_score

from jointseg.errors import InputError
from jointseg.superpixels import definition, quickshift
from jointseg.superpixels.colour_spaces import to_lab
from jointseg.superpixels.plan import make_plan
from tests.superpixels.pictures import picture


def agreement(one, other):
    return adjusted_rand_score(np.ravel(one), np.ravel(other))


def by_definition(image, ratio=0.5, kernel_size=2, max_dist=20, search_radius=None):
    return definition.segment(to_lab(image[None]), make_plan(ratio, kernel_size, max_dist, search_radius))[0]


def reference(image, ratio=0.5, kernel_size=2, max_dist=20):
    return skimage_quickshift(image.permute(1, 2, 0).numpy(), ratio, kernel_size, max_dist)


@pytest.mark.parametrize("settings", [(0.5, 2, 20), (0.3, 1, 6), (1, 3, 30), (0.2, 3.3, 4.5)])
def test_regions_are_scikit_images(settings, device):
    image = picture(61, 83)
    expected = reference(image, *settings)
    assert expected.max() > 10
    assert agreement(by_definition(image, *settings), expected) > 0.98
    assert agreement(quickshift(image.to(device), *settings).cpu(), expected) > 0.98


def test_regions_of_a_real_street_are_scikit_images(data, device):
    path = min((data / "kitti2015/training/image_2").iterdir())
    image = torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1)[:, 175:, 300:800]
    assert agreement(quickshift(image.to(device)).cpu(), reference(image)) > 0.97


@pytest.mark.parametrize("seed", range(12))
def test_the_fused_kernel_follows_the_definition_at_any_size_and_setting(seed, device):
    random = np.random.default_rng(seed)
    image = picture(*random.integers(1, 50, 2).tolist(), seed)
    settings = random.uniform(0.1, 1), random.uniform(0.3, 3), random.uniform(1, 30), [None, 2, 11][seed % 3]
    assert agreement(quickshift(image.to(device), *settings).cpu(), by_definition(image, *settings)) > 0.97


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (2, 3), (30, 33)])
def test_regions_are_numbered_from_zero_without_gaps(size, device):
    regions = quickshift(picture(*size).to(device))
    assert regions.shape == size
    assert regions.unique().tolist() == list(range(int(regions.max()) + 1))


@pytest.mark.parametrize("level", [0, 255])
def test_a_flat_image_breaks_into_regions_about_as_large_as_the_window(level, device):
    image = torch.full((3, 100, 150), level, dtype=torch.uint8)
    regions = quickshift(image.to(device)).cpu()
    assert 13**2 / 2 < regions.numel() / (regions.max() + 1) < 13**2 * 2
    assert agreement(regions, by_definition(image)) > 0.9


def test_no_region_crosses_an_edge_stronger_than_max_dist(device):
    image = picture(40, 60) // 4
    image[:, :, 27:] += 190
    regions = quickshift(image.to(device))
    assert not set(regions[:, :27].flatten().tolist()) & set(regions[:, 27:].flatten().tolist())


def test_max_dist_itself_is_in_reach(device):
    flat = torch.zeros(3, 9, 9, device=device)
    assert quickshift(flat, max_dist=0.99).max() == 80
    assert quickshift(flat, max_dist=1).max() < 20


def test_a_wider_search_merges_regions(device):
    image = picture(60, 80).to(device)
    assert quickshift(image, max_dist=float("inf"), search_radius=20).max() < quickshift(image).max() / 3


def test_type_and_memory_layout_do_not_change_the_regions():
    image = picture(40, 50)
    interleaved = image.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    for same in interleaved, interleaved / 255, image.double() / 255, (image / 255).requires_grad_():
        assert torch.equal(quickshift(same), quickshift(image))


def test_a_batch_equals_its_images(device):
    images = torch.stack([picture(30, 41, seed) for seed in range(3)]).to(device)
    assert torch.equal(quickshift(images), torch.stack([quickshift(image) for image in images]))
    batch = definition.segment(to_lab(images), make_plan(0.5, 2, 20, None))
    assert torch.equal(batch, torch.stack([by_definition(image) for image in images]))


@pytest.mark.parametrize(
    ("image", "settings", "message"),
    [
        (torch.zeros(20, 30, 3), {}, "shape"),
        (torch.zeros(20, 30), {}, "shape"),
        (torch.zeros(3, 0, 30), {}, "shape"),
        (torch.full((3, 4, 4), 255.0), {}, r"scale them to \[0, 1\]"),
        (torch.full((3, 4, 4), torch.nan), {}, "nan"),
        (torch.zeros(3, 4, 4, dtype=torch.int64), {}, "give uint8"),
        (torch.zeros(3, 4, 4), {"kernel_size": 0}, "kernel_size"),
        (torch.zeros(3, 4, 4), {"ratio": torch.nan}, "ratio"),
        (torch.zeros(3, 4, 4), {"max_dist": -1}, "max_dist"),
        (torch.zeros(3, 4, 4), {"search_radius": 0}, "search_radius"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, settings, message):
    with pytest.raises(InputError, match=message):
        quickshift(image, **settings)


INTERPRET = """
import sys, torch
from jointseg.superpixels.plan import make_plan
from jointseg.superpixels.triton_kernels import segment
torch.save([segment(lab, make_plan(*settings, None)) for lab, settings in torch.load(sys.argv[1])], sys.argv[1])
"""


def test_triton_in_its_interpreter_gives_the_regions_of_the_definition_and_scikit_image(tmp_path):
    pytest.importorskip("triton")
    cases = [
        (picture(25, 37)[None], (0.5, 2, 20)),
        (torch.stack([picture(19, 31, 1), picture(19, 31, 2)]), (1, 1, 8)),
        (torch.zeros(1, 3, 20, 20), (0.5, 1, 20)),
        (picture(1, 1)[None], (0.5, 1, 20)),
    ]
    file = tmp_path / "cases.pt"
    torch.save([(to_lab(images), settings) for images, settings in cases], file)
    # Triton chooses its interpreter when it is imported.
    subprocess.run([sys.executable, "-c", INTERPRET, file], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)
    results = torch.load(file)
    for (images, settings), batch in zip(cases, results, strict=True):
        assert torch.equal(batch, definition.segment(to_lab(images), make_plan(*settings, None)))
    assert agreement(results[0], reference(cases[0][0][0])) > 0.98


@pytest.mark.parametrize("name", ["rank_pixels", "find_parents", "find_roots"])
def test_triton_kernels_compile_for_an_h100(name):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from jointseg.superpixels import triton_kernels

    kernel = getattr(triton_kernels, name)
    constants = {"radius": 6, "jitter_size": 128, "offset_count": 168, "block": triton_kernels.BLOCK}
    types = {"lab": "*fp32", "height": "i32", "width": "i32"} | dict.fromkeys(constants, "constexpr")
    types |= dict.fromkeys(["colour_weight", "falloff", "rank_scale", "reach"], "fp32")
    source = triton.compiler.ASTSource(
        kernel,
        signature={argument: types.get(argument, "*i32") for argument in kernel.arg_names},
        constexprs={argument: value for argument, value in constants.items() if argument in kernel.arg_names},
    )
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    assert ".target sm_90" in compiled.asm["ptx"]
    assert compiled.asm["cubin"]
