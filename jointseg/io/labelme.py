"""labelme's JSON shapes, drawn as a mask."""

import base64
import io
import json
import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from jointseg.errors import InputError
from jointseg.io.images import check_same_size
from jointseg.io.legend import Legend
from jointseg.io.text import read_text

LINE_WIDTH, POINT_RADIUS = 10, 5  # pixels, as in labelme's own export
MAX_COORDINATE = 1_000_000


def read_labelme(path: Path, size: tuple[int, int], legend: Legend) -> Tensor:
    """(H, W) int32 ids for an image of `size`. Later shapes cover earlier ones."""
    if legend.unpainted is None:
        raise InputError(
            f"{path}: labelme does not say what pixels outside every shape are; "
            "set `background: ignore` (they are unlabelled) or `background: class` in dataset.yaml"
        )
    text = read_text(path)
    canvas = Image.new("I", size[::-1], legend.unpainted)
    try:
        document = json.loads(text)
        shapes = document["shapes"]
        check_same_size(path, (document.get("imageHeight") or size[0], document.get("imageWidth") or size[1]), size)
        names = [" ".join(str(shape["label"]).split()) for shape in shapes]
        if unknown := sorted({name for name in names if name.casefold() not in legend.by_name}):
            raise InputError(
                f"{path}: the label {' and '.join(map(repr, unknown))} is not a class; "
                "correct it in labelme, or add it to `classes` or `ignore` in dataset.yaml"
            )
        for name, shape in zip(names, shapes, strict=True):
            _draw(canvas, shape, legend.by_name[name.casefold()])
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OSError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: this is not valid labelme JSON ({cause}); save it again from labelme") from None
    return torch.from_numpy(np.array(canvas))


def _draw(canvas: Image.Image, shape: dict, label: int) -> None:
    pen, kind = ImageDraw.Draw(canvas), shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not all(abs(value) < MAX_COORDINATE for point in points for value in point):
        raise ValueError(f"a {kind} lies far outside any image")
    match kind, points:
        case "polygon" | "oriented_rectangle", [_, _, _, *_]:
            pen.polygon(points, fill=label)
        case "rectangle", [_, _, *_]:  # from any corner; some forks list all four
            across, down = zip(*points, strict=True)
            pen.rectangle((min(across), min(down), max(across), max(down)), fill=label)
        case "circle", [centre, rim]:
            pen.circle(centre, math.dist(centre, rim), fill=label)
        case "line" | "linestrip", [_, _, *_]:
            pen.line(points, fill=label, width=LINE_WIDTH)
        case "point" | "points", [_, *_]:
            for point in points:
                pen.circle(point, POINT_RADIUS, fill=label)
        case "mask", [(left, top), _]:
            bitmap = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
            pen.bitmap((int(left), int(top)), Image.fromarray(np.asarray(bitmap.convert("L")) > 0), fill=label)
        case _:
            raise ValueError(f"a {kind} with {len(points)} points cannot be drawn")
