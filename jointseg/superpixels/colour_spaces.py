"""sRGB to CIE Lab, CIE Luv and grey, made once for the superpixels and all their features."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from jointseg.kernels import kernel, spread

_LUMA = (9798, 19235, 3735)  # BT.601 in 15 bits: integers give every device the same grey levels
_WHITE = np.array([0.95047, 1.0, 1.08883])  # D65, as X, Y, Z
_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_RELATIVE_XYZ = (_XYZ / _WHITE[:, None]).astype(float32)
_UV_DIVISOR = (_WHITE * (1, 15, 3)).astype(float32)
_WHITE_U, _WHITE_V = (_WHITE[:2] * (4, 9) / _UV_DIVISOR.sum()).astype(float32)


@dataclass(frozen=True)
class Colours:
    """A batch of images in each colour space. The fused kernels take one image, with no batch axis."""

    rgb: Tensor  # (B, 3, H, W) float32 in [0, 1]
    lab: Tensor  # (B, 3, H, W) float32
    uv: Tensor  # (B, 2, H, W) float32, the chroma of Luv, whose lightness is Lab's
    grey: Tensor  # (B, H, W) uint8


def to_lab(images: Tensor) -> Tensor:
    """Convert (B, 3, H, W) RGB, uint8 or float in [0, 1], to float32 Lab."""
    from kornia.color import rgb_to_lab

    return rgb_to_lab(images.float() if images.is_floating_point() else images / 255).contiguous()


def to_colours(images: Tensor) -> Colours:
    """Convert (B, 3, H, W) uint8 RGB."""
    from kornia.color import rgb_to_luv

    red, green, blue = images.int().unbind(1)
    grey = (red * _LUMA[0] + green * _LUMA[1] + blue * _LUMA[2] + (1 << 14)) >> 15
    rgb = images / 255
    return Colours(rgb, to_lab(rgb), rgb_to_luv(rgb)[:, 1:], grey.to(torch.uint8))


def to_colours_fused(image: Tensor) -> Colours:
    """`to_colours` for one (3, H, W) image on the CPU."""
    planes = _convert(image.numpy())
    rgb, grey = np.empty(image.shape, float32), np.empty(image.shape[1:], np.uint8)
    spread(_rgb_and_grey_rows, len(grey), image.numpy(), rgb, grey)
    return Colours(torch.from_numpy(rgb), planes[:3], planes[3:], torch.from_numpy(grey))


def to_lab_fused(image: Tensor) -> Tensor:
    """`to_lab` for one (3, H, W) image on the CPU. Floats are rounded to 16 bits, which moves Lab by under 0.01."""
    if not image.is_floating_point():
        return _convert(image.numpy())[:3]
    values = np.ascontiguousarray(image.float().numpy())
    codes = np.empty(values.shape, np.uint16)
    spread(_round_to_16_bits, values.size, values.ravel(), codes.ravel())
    return _convert(codes)[:3]


def _convert(image: np.ndarray) -> Tensor:
    """(3, H, W) unsigned integers -> (5, H, W) L, a, b, u, v."""
    planes = np.empty((5, *image.shape[1:]), float32)
    spread(_convert_rows, image.shape[1], image, _linear_light(np.iinfo(image.dtype).max), planes)
    return torch.from_numpy(planes)


@cache
def _linear_light(white: int) -> np.ndarray:
    """The sRGB curve undone, for each code from 0 to `white`."""
    code = np.linspace(0, 1, white + 1)
    return np.where(code > 0.04045, ((code + 0.055) / 1.055) ** 2.4, code / 12.92).astype(float32)


@kernel
def _round_to_16_bits(start: int, stop: int, values: np.ndarray, codes: np.ndarray) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        codes[i] = int32(min(max(values[i], float32(0)), float32(1)) * float32(65535) + float32(0.5))


@kernel
def _lab_curve(value: float32) -> float32:
    """The cube root with a straight foot. Newton's method on value^(-1/3) vectorises, and libm's cbrt does not."""
    inverse = int32(float32(0x54A2FA8C) - float32(float32(value).view(int32)) * float32(1 / 3)).view(float32)
    third = value * float32(1 / 3)
    for _ in range(3):
        inverse *= float32(4 / 3) - third * inverse * (inverse * inverse)
    return value * inverse * inverse if value > float32(0.008856) else float32(7.787) * value + float32(4 / 29)


@kernel
def _convert_rows(start: int, stop: int, image: np.ndarray, linear_light: np.ndarray, planes: np.ndarray) -> None:
    width = image.shape[2]
    m = _RELATIVE_XYZ
    for row in range(start, stop):
        # Each step works in place on three rows, few enough for the compiler to rule out overlap and vectorise.
        first, second, third = planes[0, row], planes[1, row], planes[2, row]
        for i in range(width):
            first[i] = linear_light[image[0, row, i]]
            second[i] = linear_light[image[1, row, i]]
            third[i] = linear_light[image[2, row, i]]
        u, v = planes[3, row], planes[4, row]
        for i in range(width):
            red, green, blue = first[i], second[i], third[i]
            x = m[0, 0] * red + m[0, 1] * green + m[0, 2] * blue
            y = m[1, 0] * red + m[1, 1] * green + m[1, 2] * blue
            z = m[2, 0] * red + m[2, 1] * green + m[2, 2] * blue
            curved = _lab_curve(y)
            lightness = float32(116) * curved - float32(16)
            first[i] = lightness
            second[i] = float32(500) * (_lab_curve(x) - curved)
            third[i] = float32(200) * (curved - _lab_curve(z))
            share = float32(1) / (_UV_DIVISOR[0] * x + _UV_DIVISOR[1] * y + _UV_DIVISOR[2] * z + float32(1e-12))
            u[i] = float32(13) * lightness * (float32(4) * _UV_DIVISOR[0] * x * share - _WHITE_U)
            v[i] = float32(13) * lightness * (float32(9) * y * share - _WHITE_V)


@kernel
def _rgb_and_grey_rows(start: int, stop: int, image: np.ndarray, rgb: np.ndarray, grey: np.ndarray) -> None:
    for row in range(start, stop):
        for i in range(image.shape[2]):
            red, green, blue = image[0, row, i], image[1, row, i], image[2, row, i]
            rgb[0, row, i] = float32(red) * float32(1 / 255)
            rgb[1, row, i] = float32(green) * float32(1 / 255)
            rgb[2, row, i] = float32(blue) * float32(1 / 255)
            grey[row, i] = (red * _LUMA[0] + green * _LUMA[1] + blue * _LUMA[2] + (1 << 14)) >> 15
