import pytest
import timm
import torch
from timm.models._hub import save_for_hf
from torch.nn.functional import grid_sample, scaled_dot_product_attention

from jointseg import InputError, Segmenter, open_dataset
from jointseg.cli import run
from jointseg.features.backbone import Backbone
from jointseg.owners import Owners
from jointseg.patches import NodeFeatures, Taps
from jointseg.precision import AttentionByProducts
from tests.pipeline.folders import QUICK

CPU = torch.device("cpu")


def save_backbone(name, folder, seed=0):
    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return str(folder)


def test_nodes_take_bilinear_samples_of_their_own_frames_patches_before_or_after_a_layer():
    torch.manual_seed(0)
    patches, own, layer = torch.randn(2, 5, 9, 4), torch.randn(60, 3), torch.nn.Linear(7, 2)
    pixels, size = torch.rand(60, 2) * torch.tensor([100, 50]) - 0.5, torch.Size([50, 100])
    grid = ((pixels + 0.5) / torch.tensor([100, 50]) * 2 - 1).view(2, 1, 30, 2)
    samples = grid_sample(patches.permute(0, 3, 1, 2), grid, padding_mode="border", align_corners=False)
    expected = torch.cat([own, samples.permute(0, 2, 3, 1).flatten(0, 2)], 1)
    taps = Taps.at(pixels, Owners.of([30, 30], CPU), size, patches.shape[1:3])
    features, chosen = NodeFeatures(own, taps, patches.flatten(0, 2)), torch.randperm(60)[:40]
    torch.testing.assert_close(features.rows(chosen), expected[chosen])
    torch.testing.assert_close(features.linear(layer.weight, layer.bias), layer(expected), atol=0.02, rtol=0)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_transformers_and_convolutional_networks_take_any_image_size(tmp_path, name):
    backbone = Backbone(save_backbone(name, tmp_path), [-2, -1], 1.0, CPU)
    layers = backbone.network.feature_info
    grid = [round(side / backbone.stride) * backbone.stride // layers.reduction()[0] for side in (70, 201)]
    assert backbone(torch.zeros(3, 3, 70, 201, dtype=torch.uint8)).shape == (3, *grid, sum(layers.channels()))
    assert Backbone(save_backbone(name, tmp_path, seed=1), [-2, -1], 1.0, CPU).fingerprint != backbone.fingerprint


@pytest.mark.parametrize(
    "options", [{"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"scale": 0.1}, {"attn_mask": "random"}]
)
def test_attention_by_products_equals_torchs_own(monkeypatch, options):
    monkeypatch.setattr("jointseg.precision.SCORES_PER_BLOCK", 300)
    torch.manual_seed(0)
    queries, keys, values = torch.randn(2, 3, 41, 8), torch.randn(2, 3, 37, 8) + 2, torch.randn(2, 3, 37, 6)
    if options.get("attn_mask"):
        options = {"attn_mask": torch.randn(41, 37)}
    with AttentionByProducts():
        found = scaled_dot_product_attention(queries, keys, values, **options)
    torch.testing.assert_close(found, scaled_dot_product_attention(queries, keys, values, **options))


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
    alone, segmenter.batch_size = segmenter.predict(frames), 2
    for one, together in zip(alone, segmenter.predict(frames), strict=True):
        assert (one.labels == together.labels).float().mean() > 0.99
        assert (one.point_labels == together.point_labels).float().mean() > 0.99
    with pytest.raises(InputError, match="other: this is not the backbone"):
        Segmenter.load(tmp_path / "model.safetensors", backbone=save_backbone("test_vit", tmp_path / "other", seed=1))


def test_without_a_network_or_cached_weights_the_fix_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"resnet18\.a1_in1k: .*not cached.*--preset fast"):
        Backbone("resnet18.a1_in1k", [-1], 1.0, CPU)
