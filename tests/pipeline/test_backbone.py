import pytest
import timm
import torch
from timm.models._hub import save_for_hf
from torch.nn.functional import grid_sample

from jointseg import InputError, Segmenter, open_dataset
from jointseg.cli import run
from jointseg.features.backbone import Backbone, pool_maps
from jointseg.owners import Owners
from tests.pipeline.folders import QUICK

CPU = torch.device("cpu")


def save_backbone(name, folder, seed=0):
    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return str(folder)


def test_pooling_a_map_equals_the_mean_of_bilinear_samples():
    generator = torch.Generator().manual_seed(0)
    features, segments = torch.randn(5, 9, 4, generator=generator), torch.arange(60) % 7
    pixels = torch.rand(60, 2, generator=generator) * torch.tensor([100, 50]) - 0.5
    grid = ((pixels + 0.5) / torch.tensor([100, 50]) * 2 - 1)[None, None]
    samples = grid_sample(features.permute(2, 0, 1)[None], grid, padding_mode="border", align_corners=False)[0, :, 0].T
    expected = torch.stack([samples[segments == each].mean(0) for each in range(7)])
    found = pool_maps([features[None]], pixels, segments, Owners.of([7], CPU), torch.Size([50, 100]))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(("name", "sizes"), [("test_vit", 1), ("test_resnet", 2)])
def test_transformers_and_convolutional_networks_take_any_image_size(tmp_path, name, sizes):
    backbone = Backbone(save_backbone(name, tmp_path), [-2, -1], 1.0, CPU)
    maps = backbone(torch.zeros(3, 3, 70, 201, dtype=torch.uint8))
    assert len(maps) == sizes
    assert maps[-1].shape[:3] == (3, round(70 / backbone.stride), round(201 / backbone.stride))
    assert Backbone(save_backbone(name, tmp_path, seed=1), [-2, -1], 1.0, CPU).fingerprint != backbone.fingerprint


def test_the_accurate_preset_trains_and_predicts_with_a_backbone_that_has_moved(streets, tmp_path):
    backbone = save_backbone("test_vit", tmp_path / "backbone")
    flags = [
        "--preset=accurate",
        f"--model.features.backbone={backbone}",
        f"--data.root={streets}",
        f"--out={tmp_path}",
    ]
    run("train", [*flags, *QUICK])
    moved = (tmp_path / "backbone").rename(tmp_path / "moved")
    segmenter, frames = Segmenter.load(tmp_path / "model.safetensors", backbone=str(moved)), open_dataset(streets)[:2]
    assert set(segmenter.trained.models["2d+3d"].unaries) == {"regions", "voxels", "seen_voxels"}
    for frame, prediction in zip(frames, segmenter.predict(frames), strict=True):
        assert (prediction.labels.cpu() == frame.labels).float().mean() > 0.7
    with pytest.raises(InputError, match="other: this is not the backbone"):
        Segmenter.load(tmp_path / "model.safetensors", backbone=save_backbone("test_vit", tmp_path / "other", seed=1))


def test_without_a_network_or_cached_weights_the_fix_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"resnet18\.a1_in1k: .*not cached.*--preset fast"):
        Backbone("resnet18.a1_in1k", [-1], 1.0, CPU)
