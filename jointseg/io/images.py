"""Photographs, and the opening that masks and depth images share with them."""

import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from jointseg.errors import InputError
from jointseg.io.atomic import atomic_path

MAX_PIXELS = 160_000_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm")
SENSOR_BITS = (8, 10, 12, 16)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS takes its place


def check_pixel_count(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: the image is larger than the limit of {MAX_PIXELS:,} pixels; resize or tile it")


def open_upright(path: Path) -> Image.Image:
    """Decode an image and turn it as its EXIF orientation says, which is how viewers and labelling tools show it."""
    try:
        with path.open("rb") as file:
            image = Image.open(file)
            check_pixel_count(path, *image.size)
            ImageOps.exif_transpose(image, in_place=True)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file; check the path") from None
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: the file is corrupt or not an image; copy or export it again") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three for damaged files
        raise InputError(f"{path}: the image is corrupt or unreadable ({error}); copy or export it again") from None
    return image


def read_image(path: str | Path) -> Tensor:
    """Read a colour, grey, RGBA or 16-bit image as (3, H, W) uint8 RGB. Alpha is dropped."""
    image = open_upright(Path(path))
    if image.mode == "F":
        raise InputError(f"{path}: floating-point pixels have no fixed white; save the image with 8 or 16 bits")
    if image.mode.startswith("I"):
        image = Image.fromarray(_to_eight_bits(np.asarray(image)))
    bands = (image if image.mode in ("RGB", "RGBA") else image.convert("RGBA")).split()
    return torch.from_numpy(np.stack([np.asarray(band) for band in bands[:3]]))


def _to_eight_bits(grey: np.ndarray) -> np.ndarray:
    """Cameras store 10 or 12 bits in 16-bit files, whose top 8 bits are then black."""
    grey = grey.clip(0, 65535)
    bits = next(bits for bits in SENSOR_BITS if int(grey.max()) < 1 << bits)
    return (grey >> (bits - 8)).astype(np.uint8)


def write_image(path: str | Path, image: Tensor) -> None:
    """Write (3, H, W) uint8 RGB in the format that the suffix names."""
    with atomic_path(Path(path)) as partial:
        Image.fromarray(image.permute(1, 2, 0).cpu().numpy()).save(partial, compress_level=1)


def check_same_size(path: Path, found: tuple[int, ...], size: tuple[int, int]) -> None:
    """Refuse a mask or depth image whose (height, width) is not that of its photograph."""
    if found == size:
        return
    fix = "export it again at the image's size"
    if found == size[::-1]:
        fix = "every file is first turned as its EXIF orientation says, so rotate this one or clear the image's tag"
    raise InputError(f"{path}: its size is {found[1]}x{found[0]}, but its image's is {size[1]}x{size[0]}; {fix}")
