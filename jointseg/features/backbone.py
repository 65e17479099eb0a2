"""Features of a frozen pretrained network, on a grid of patches."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm

from jointseg.errors import InputError
from jointseg.precision import fastest_precision


class Backbone:
    """A timm model, by name or from a folder."""

    def __init__(self, name: str, layers: list[int], scale: float, device: torch.device) -> None:
        self.network = _load(name, layers).eval().requires_grad_(False).to(device)
        config = self.network.pretrained_cfg
        self.mean, self.std = (torch.tensor(config[key], device=device)[:, None, None] for key in ("mean", "std"))
        self.stride = max(self.network.feature_info.reduction())
        self.scale = scale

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
        return self(pattern).mean((0, 1, 2)).tolist()

    def matches(self, signature: list[float]) -> bool:
        own, other = torch.tensor(self.signature), torch.tensor(signature)
        return own.shape == other.shape and bool((own - other).norm() < 0.2 * other.norm())  # allows for bfloat16

    def prepare(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) uint8 as the network takes it."""
        size = [max(1, round(side * self.scale / self.stride)) * self.stride for side in images.shape[2:]]
        return (interpolate(images.float(), size, mode="bilinear", antialias=True) / 255 - self.mean) / self.std

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) uint8 -> (B, h, w, D): the chosen layers side by side, at the size of the finest."""
        with fastest_precision(images.device):
            outputs = self.network(self.prepare(images))
        size = max(output.shape[2:] for output in outputs)
        outputs = [each if each.shape[2:] == size else interpolate(each, size, mode="bilinear") for each in outputs]
        return torch.cat([layer_norm(each.permute(0, 2, 3, 1).float(), each.shape[1:2]) for each in outputs], 3)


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
