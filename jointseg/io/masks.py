"""Label images: index, palette, 16-bit and colour masks in, palette PNGs out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from jointseg.classes import Classes
from jointseg.errors import InputError
from jointseg.io.atomic import atomic_path
from jointseg.io.images import check_same_size, open_upright
from jointseg.io.legend import Legend

UNKNOWN = -1


@dataclass(frozen=True)
class _Swatches:
    """A mask as its few distinct values, so that each is looked up once."""

    index: np.ndarray  # (H, W) which swatch each pixel has
    values: list[int] | None  # None for a colour mask
    colours: list[list[int]] | None  # RGBA; None for a 16-bit mask


def read_mask(path: Path, size: tuple[int, int], legend: Legend | None = None) -> Tensor:
    """(H, W) int32 ids of a mask that belongs to an image of `size`. With no legend, every value is its own id."""
    image = open_upright(path)
    if image.format in ("JPEG", "MPO"):
        raise InputError(
            f"{path}: the mask is a JPEG, whose lossy compression changes the labels along every edge; "
            "export it again from the labelling tool as PNG"
        )
    check_same_size(path, (image.height, image.width), size)
    swatches = _swatches(path, image)
    ids = swatches.values if legend is None else _choose_reading(path, swatches, legend)
    if ids is None:
        raise InputError(f"{path}: it is a colour picture, where label ids are expected; use the masks that hold ids")
    return torch.from_numpy(np.array(ids, dtype=np.int32).take(swatches.index))


def write_labels(path: str | Path, ids: Tensor, classes: Classes) -> None:
    """Write (H, W) ids as a palette PNG in the classes' colours, or as 16-bit grey if a class's id exceeds 255."""
    values = ids.cpu().numpy()
    if max(int(classes.ids.max()), values.max()) > 255:
        image = Image.fromarray(values.astype(np.uint16))
    else:
        image = Image.fromarray(values.astype(np.uint8))
        image.putpalette(classes.colours[classes.indices(torch.arange(256))].numpy().tobytes())
    with atomic_path(Path(path)) as partial:
        image.save(partial, format="PNG", compress_level=1)


def _swatches(path: Path, image: Image.Image) -> _Swatches:
    if image.mode == "F":
        raise InputError(f"{path}: the mask holds floating-point values; save its ids as an 8- or 16-bit PNG")
    if image.mode.startswith("I"):
        values, index = _distinct(np.asarray(image))
        return _Swatches(index, values.tolist(), None)
    if image.mode in ("L", "P"):
        used = np.flatnonzero(image.histogram())
        position = np.zeros(256, dtype=np.uint8)
        position[used] = range(len(used))
        strip = image.crop((0, 0, len(used), 1))  # keeps the palette and its transparency
        strip.putdata(used.tolist())
        return _Swatches(position.take(np.asarray(image)), used.tolist(), np.asarray(strip.convert("RGBA"))[0].tolist())
    packed, index = _distinct(np.asarray(image.convert("RGBA")).view(np.uint32)[..., 0])
    colours = packed.view(np.uint8).reshape(-1, 4)
    is_grey = (colours[:, :3] == colours[:, :1]).all()
    values = colours[:, 0] // 255 if image.mode == "1" else colours[:, 0]
    # Ids that an editor saved as RGB are still ids, but a transparent layer has none where it is clear.
    return _Swatches(index, values.tolist() if is_grey and colours[:, 3].all() else None, colours.tolist())


def _distinct(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values of (H, W) pixels, and each pixel's position among them."""
    flat = pixels.ravel()
    values = np.unique(
        np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])
    )  # masks are long runs: sort only their starts
    return values, np.searchsorted(values, pixels)


def _choose_reading(path: Path, swatches: _Swatches, legend: Legend) -> list[int]:
    """The id of each swatch. A grey or palette mask has both values and colours, of which either may be meant."""
    readings = {}
    if swatches.values is not None and legend.masks_hold != "colours":
        readings["ids"] = [legend.by_value.get(value, UNKNOWN) for value in swatches.values]
    if swatches.colours is not None and legend.masks_hold != "ids" and (legend.by_colour or legend.shared_colours):
        clear = legend.classes.void_id if legend.unpainted is None else legend.unpainted
        colours = swatches.colours
        readings["colours"] = [legend.by_colour.get((r, g, b), UNKNOWN) if a else clear for r, g, b, a in colours]
    if not readings and swatches.values is None:
        raise InputError(
            f"{path}: it is a colour mask, but the classes are read by id; give each class its colour in dataset.yaml, "
            "as in `classes: {0: {name: road, colour: [128, 64, 128]}}`, or name a labelmap.txt there"
        )
    if not readings:
        raise InputError(f"{path}: the mask holds ids, but the classes are read by colour; give each class its id")
    valid = [ids for ids in readings.values() if UNKNOWN not in ids]
    if not valid:
        kind = min(readings, key=lambda kind: np.equal(readings[kind], UNKNOWN).take(swatches.index).sum())
        raise _unknown_labels(path, swatches, kind, np.equal(readings[kind], UNKNOWN), legend)
    # A re-ordered palette can fit the ids by chance, so there even some known colours count against them.
    is_coloured = any(len(set(colour[:3])) > 1 for colour in swatches.colours or ())
    if len(readings) == 2 and (len(valid) == 2 or (is_coloured and UNKNOWN in readings["colours"])):
        _check_agreement(path, torch.tensor(list(readings.values())), legend.classes)
    return valid[0]


def _check_agreement(path: Path, readings: Tensor, classes: Classes) -> None:
    """Refuse (2, S) ids of the swatches, by value and by colour, that name different classes."""
    by_value, by_colour = classes.indices(readings[:, (readings != UNKNOWN).all(0)])
    if not torch.equal(by_value, by_colour):
        raise InputError(
            f"{path}: its values name other classes than its colours do; "
            "say which to believe with `masks_hold: ids` or `masks_hold: colours` in dataset.yaml"
        )


def _unknown_labels(path: Path, swatches: _Swatches, kind: str, unknown: np.ndarray, legend: Legend) -> InputError:
    counts = np.bincount(swatches.index.ravel()) * unknown
    commonest = np.argsort(-counts, kind="stable")[: min(unknown.sum(), 6)]
    if kind == "ids":
        noun, labels = "value", [str((swatches.values or [])[swatch]) for swatch in commonest]
    else:
        colours = [(swatches.colours or [])[swatch][:3] for swatch in commonest]
        noun, labels = "colour", [str(colour) for colour in colours]
        if shared := [colour for colour in colours if tuple(colour) in legend.shared_colours]:
            return InputError(f"{path}: its colour {shared[0]} belongs to several classes; give each its own colour")
    message = f"{path}: {counts.max():,} pixels have the {noun} {labels[0]}, which is not a class"
    if len(labels) > 1:
        rest = f" and {unknown.sum() - len(labels):,} more" if unknown.sum() > len(labels) else ""
        message += f" (nor is {', '.join(labels[1:])}{rest})"
    if _is_blended(swatches.index, unknown):
        return InputError(
            f"{message}. They lie along edges, so the mask looks anti-aliased, smoothly resized or once saved as JPEG; "
            "export it again as PNG with hard edges, and resize only by nearest neighbour. "
            "If they are real labels, add them to `classes` or `ignore` in dataset.yaml"
        )
    return InputError(f"{message}; add it to `classes` or `ignore` in dataset.yaml")


def _is_blended(index: np.ndarray, unknown: np.ndarray) -> bool:
    """Whether the unknown swatches form mostly slivers, where a forgotten class would fill areas."""
    corner = index[:-1, :-1]
    solid = (corner == index[1:, :-1]) & (corner == index[:-1, 1:]) & (corner == index[1:, 1:])
    stray = unknown.take(corner)
    return bool((solid & stray).sum() * 3 < stray.sum())
