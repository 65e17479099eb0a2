"""Features of a frozen pretrained network, pooled over regions and voxels."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm

from jointseg.errors import InputError
from jointseg.features.image import RegionImage
from jointseg.owners import Owners
from jointseg.pooling import WeightedMean

SAMPLE_STRIDE = 8  # pixels between the places at which a region samples the feature maps


class Backbone:
    """A timm model, by name or from a folder."""

    def __init__(self, name: str, layers: list[int], scale: float, device: torch.device) -> None:
        self.network = _load(name, layers).eval().requires_grad_(False).to(device)
        config = self.network.pretrained_cfg
        self.mean, self.std = (torch.tensor(config[key], device=device)[:, None, None] for key in ("mean", "std"))
        self.stride = max(self.network.feature_info.reduction())
        self.scale = scale
        self.precision = torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device))

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the weights behind the name do."""
        digest = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy())
        return digest.hexdigest()

    @cached_property
    def signature(self) -> list[float]:
        """Mean features of a fixed pattern, which unlike the fingerprint survive another version of timm."""
        pattern = (torch.arange(3 * 64 * 64, device=self.mean.device) ** 2 // 97 % 256).byte().view(1, 3, 64, 64)
        return torch.cat([each.mean((0, 1, 2)) for each in self(pattern)]).tolist()

    def matches(self, signature: list[float]) -> bool:
        own, other = torch.tensor(self.signature), torch.tensor(signature)
        return own.shape == other.shape and bool((own - other).norm() < 0.2 * other.norm())  # allows for bfloat16

    def prepare(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) uint8 as the network takes it."""
        size = [max(1, round(side * self.scale / self.stride)) * self.stride for side in images.shape[2:]]
        return (interpolate(images.float(), size, mode="bilinear", antialias=True) / 255 - self.mean) / self.std

    @torch.no_grad()
    def __call__(self, images: Tensor) -> list[Tensor]:
        """The (B, h, w, C) feature maps of (B, 3, H, W) uint8 images, one for each distinct size."""
        with self.precision:
            outputs = self.network(self.prepare(images))
        by_size: dict[torch.Size, list[Tensor]] = {}
        for output in outputs:
            by_size.setdefault(output.shape[2:], []).append(
                layer_norm(output.permute(0, 2, 3, 1).float(), output.shape[1:2])
            )
        return [torch.cat(same, 3) for same in by_size.values()]


def pool_over_regions(maps: list[Tensor], image: RegionImage) -> Tensor:
    """(R, C) means of (B, h, w, C) maps. Each region samples its centre too, so that the smallest gets a value."""
    device, size = image.regions.device, image.regions.shape[1:]
    v, u = (torch.arange(side, device=device)[SAMPLE_STRIDE // 2 :: SAMPLE_STRIDE] for side in size)
    u, v = (grid.flatten() for grid in torch.meshgrid(u, v, indexing="xy"))
    pixels = torch.cat([torch.stack([u, v], 1).repeat(image.owners.count, 1), image.centre])
    segments = torch.cat([image.regions[:, v, u].flatten(), torch.arange(len(image.owners), device=device)])
    return pool_maps(maps, pixels, segments, image.owners, size)


def pool_maps(maps: list[Tensor], pixels: Tensor, segments: Tensor, owners: Owners, size: torch.Size) -> Tensor:
    """Means of bilinear samples of (B, h, w, C) maps at (S, 2) u, v, by (S,) segments, whose frames are `owners`."""
    pooled, frames = [], owners.frame[segments]
    corners = segments.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None]  # (4, 1, 2)
    for each in maps:
        _, height, width, _ = each.shape
        place = (pixels + 0.5) * pixels.new_tensor([width / size[1], height / size[0]]) - 0.5
        taps = place.floor().long() + corners
        weights = (1 - (place - taps).abs()).prod(2).flatten()
        cells = (frames * height + taps[..., 1].clamp(0, height - 1)) * width + taps[..., 0].clamp(0, width - 1)
        pooled.append(WeightedMean(segments.repeat(4), cells.flatten(), weights, len(owners))(each.flatten(0, 2)))
    return torch.cat(pooled, 1)


def _load(name: str, layers: list[int]) -> Any:
    import timm

    folder = Path(name).expanduser()
    if folder.is_dir() and not all((folder / file).is_file() for file in ("config.json", "model.safetensors")):
        raise InputError(f"{folder}: a backbone's folder needs timm's config.json and model.safetensors; add both")
    if not folder.is_dir() and ":" not in name and not timm.is_model(name):
        raise InputError(f"{name}: this backbone is neither a timm model nor a folder; check the name or the path")
    source = f"local-dir:{folder}" if folder.is_dir() else name
    options: dict[str, Any] = {"pretrained": True, "features_only": True, "out_indices": layers}
    try:
        try:
            return timm.create_model(source, dynamic_img_size=True, **options)
        except TypeError:  # only transformers need that option, and only they take it
            return timm.create_model(source, **options)
    except OSError as error:
        raise InputError(
            f"{name}: the backbone's weights are not cached and could not be downloaded ({type(error).__name__}). "
            "Connect to huggingface.co once, or copy the model's config.json and model.safetensors into a folder and "
            "give it as --model.features.backbone (--backbone with --weights), or use --preset fast, which needs none"
        ) from error
    except (RuntimeError, AssertionError, IndexError, ValueError) as error:
        raise InputError(f"{name}: timm cannot give the feature maps {layers} of this backbone: {error}") from error


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Hardware without bfloat16 instructions emulates them, several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
