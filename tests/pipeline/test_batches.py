"""Frames go through a GPU together. The same code runs here on the CPU, with its fused kernels out of the way."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.extraction import Extractor
from jointseg.geometry.cloud import PointCloud
from jointseg.settings import FeatureSettings
from tests.pipeline.test_backbone import save_backbone

SIZE = (64, 160)
STREETS = SyntheticStreets(frames=4, seed=3, size=SIZE, azimuth_steps=300)
WAITING = {"tolist", "item", "__bool__", "__int__", "__float__", "nonzero", "unique", "bincount", "new_tensor", "cpu"}


def mixed_frames():
    """Other scanners, another camera, points that come projected, and a scan of two points."""
    frames = [STREETS[0], SyntheticStreets(seed=4, size=SIZE, beams=12, azimuth_steps=200)[0], *STREETS[1:4]]
    frames[2] = replace(frames[2], camera=frames[2].camera.cropped(3, 9, SIZE))
    xyz = frames[3].cloud.xyz.double()
    pixels, _, in_image = frames[3].camera.project(xyz, SIZE)
    frames[3] = replace(frames[3], cloud=PointCloud(xyz[in_image], pixels=pixels[in_image]), point_labels=None)
    frames[4] = replace(frames[4], cloud=PointCloud(torch.tensor([[9.0, 0, -1], [9.5, 1, -1]])), point_labels=None)
    return frames


@pytest.mark.parametrize("kind", ["paper", "voxels", "backbone", "one blind"])
def test_frames_extracted_together_have_the_graphs_that_they_have_alone(kind, device, tmp_path):
    frames, settings = mixed_frames(), FeatureSettings()
    if kind != "paper":
        settings = FeatureSettings(position=True, context=True, voxel_size=0.2)
    if kind == "backbone":
        settings.backbone = save_backbone("test_vit", tmp_path)
    if kind == "one blind":
        frames[1] = replace(frames[1], cloud=PointCloud(torch.tensor([[-5.0, 0, 0]])), point_labels=None)
    extract = Extractor(settings, device)
    for frame, (graph, membership) in zip(frames, extract(frames), strict=True):
        ((expected, expected_membership),) = extract([frame])
        torch.testing.assert_close(vars(membership), vars(expected_membership))
        assert (graph.offsets, graph.image_widths) == (expected.offsets, expected.image_widths)
        torch.testing.assert_close(graph.patches, expected.patches, atol=0.1, rtol=0)
        for parts, expected_parts in ((graph.nodes, expected.nodes), (graph.edges, expected.edges)):
            assert parts.keys() == expected_parts.keys()
            for name, part in parts.items():
                assert torch.equal(part.index, expected_parts[name].index)
                torch.testing.assert_close(part.taps, expected_parts[name].taps, atol=1e-3, rtol=0)
                # Rounding can turn the axes of a degenerate neighbourhood, so a few values may differ.
                close = torch.isclose(part.features, expected_parts[name].features, atol=0.02, rtol=0.02)
                assert (~close).sum() <= 0.005 * close.numel()


def count_calls(function):
    counts = Counter()

    class Waits(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            # A camera's small matrices stay on the host.
            if func.__name__ in WAITING and not (args[0].dtype == torch.float64 and args[0].dim() == 2):
                counts["waits"] += 1
            return func(*args, **kwargs or {})

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            counts["operations"] += not func.is_view
            return func(*args, **kwargs or {})

    with Waits(), Operations():
        function()
    return counts


def test_more_frames_bring_no_more_waits_for_the_device_and_few_more_operations(segmenter, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    segmenter.trained, segmenter.batch_size = (
        replace(segmenter.trained, intensity_level=None),
        32,
    )  # checked on the host
    two, six = (count_calls(lambda count=count: segmenter.predict([STREETS[0]] * count)) for count in (2, 6))
    assert 0 < six["waits"] == two["waits"]
    assert six["operations"] - two["operations"] <= 4 * 25
