"""Pictures of points and labels. Every image here is a (3, H, W) uint8 tensor, and every result is on the CPU."""

import base64
import io
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn.functional import max_pool2d

from jointseg.classes import Classes

DEPTH_RANGE = (3.0, 60.0)  # metres at the two ends of the colour scale, which is logarithmic
DEPTH_COLOURS = ((255, 60, 40), (255, 170, 30), (230, 240, 60), (60, 220, 130), (40, 180, 255), (130, 110, 255))
LABEL_OPACITY = 0.7
ABOVE_SIZE = 512  # pixels along a side of the view from above
RING_METRES = 10
PAPER, RULE, INK = (250, 250, 248), (215, 215, 212), (25, 25, 25)


def draw_points(image: Tensor, pixels: Tensor, depth: Tensor) -> Tensor:
    """Dot the image at (P, 2) u, v `pixels`, red where the (P,) `depth` in metres is small and blue where large."""
    in_front = depth.cpu() > 0
    pixels, depth = pixels.cpu()[in_front], depth.cpu()[in_front]
    far_first = depth.argsort(descending=True, stable=True)
    stops = np.log(np.geomspace(*DEPTH_RANGE, len(DEPTH_COLOURS)))
    channels = [np.interp(depth[far_first].log(), stops, channel) for channel in zip(*DEPTH_COLOURS, strict=True)]
    return _dots(_dimmed(image), pixels[far_first], torch.from_numpy(np.stack(channels, 1)).byte())


def draw_labels(image: Tensor, ids: Tensor, classes: Classes) -> Tensor:
    """Tint the image with the class colours of its (H, W) `ids`."""
    tint = _colours(ids, classes).permute(2, 0, 1)
    return _from_pillow(Image.blend(_to_pillow(image), _to_pillow(tint), LABEL_OPACITY))


def draw_point_labels(image: Tensor, pixels: Tensor, ids: Tensor, classes: Classes) -> Tensor:
    """Dot the image at (P, 2) u, v `pixels` with the class colours of (P,) `ids`."""
    # Faded towards white, because void and several usual class colours are dark.
    return _dots(255 - _dimmed(255 - image), pixels.cpu(), _colours(ids, classes))


def draw_from_above(xyz: Tensor, ids: Tensor, classes: Classes) -> Tensor:
    """Map (P, 3) points in the camera's frame, in the class colours of (P,) `ids`, with the camera looking up.

    The scale follows from the points alone, so maps of one scan can be compared. Rings are 10 m apart.
    """
    finite = xyz.isfinite().all(1).cpu()
    xyz, colours = xyz.cpu()[finite].float(), _colours(ids, classes)[finite]
    ground = torch.stack([xyz[:, 0], -xyz[:, 2]], 1)

    # A few distant returns must not shrink everything else. The camera always stays in the picture.
    bounds = np.quantile(ground, [0.01, 0.99], axis=0) if len(ground) else np.zeros((2, 2))
    low, high = bounds[0].clip(max=-2), bounds[1].clip(min=2)
    scale = ABOVE_SIZE / (1.1 * (high - low).max())  # pixels per metre
    u, v = (ABOVE_SIZE / 2 - scale * (low + high) / 2).tolist()

    paper = Image.new("RGB", (ABOVE_SIZE, ABOVE_SIZE), PAPER)
    pen = ImageDraw.Draw(paper)
    for ring in range(1, 11):
        pen.circle((u, v), ring * RING_METRES * scale, outline=RULE)
    pen.polygon([(u, v - 7), (u - 5, v + 6), (u + 5, v + 6)], fill=INK)
    low_first = xyz[:, 1].argsort(descending=True, stable=True)  # the camera's y points down
    return _dots(_from_pillow(paper), ground[low_first] * scale + torch.tensor([u, v]), colours[low_first])


def stack(panels: Mapping[str, Tensor]) -> Tensor:
    """Put images one below another, each under its title. Narrow ones share a row where they fit."""
    width = max(panel.shape[2] for panel in panels.values())
    font_size = max(13, width // 70)
    caption = font_size * 7 // 4
    corners, left, top, bottom = [], 0, 0, 0
    for panel in panels.values():
        if left + panel.shape[2] > width:
            left, top = 0, bottom
        corners.append((left, top))
        left, bottom = left + panel.shape[2] + font_size, max(bottom, top + caption + panel.shape[1])

    sheet = Image.new("RGB", (width, bottom), PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(font_size)
    for (title, panel), (left, top) in zip(panels.items(), corners, strict=True):
        pen.text((left + font_size // 2, top + font_size // 4), title, fill=INK, font=font)
        sheet.paste(_to_pillow(panel), (left, top + caption))
    return _from_pillow(sheet)


def data_uri(image: Tensor, max_width: int = 1000) -> str:
    """The image as a JPEG to embed in HTML, scaled down if it is wider than `max_width`."""
    picture, encoded = _to_pillow(image), io.BytesIO()
    picture.thumbnail((max_width, picture.height))
    picture.save(encoded, "JPEG", quality=82, subsampling=0)  # full colour resolution, or small dots turn grey
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _dots(image: Tensor, pixels: Tensor, colours: Tensor) -> Tensor:
    """Paint (P, 3) colours at those (P, 2) pixels that lie in the image. Later dots cover earlier ones."""
    _, height, width = image.shape
    u, v = (pixels + 0.5).floor().unbind(1)
    shown = ((u >= 0) & (u < width) & (v >= 0) & (v < height)).nonzero()[:, 0]
    latest = torch.full((height * width,), -1).scatter_reduce(
        0, v[shown].long() * width + u[shown].long(), shown, "amax"
    )
    size = max(2, round(width / 450))
    latest = max_pool2d(latest.view(1, height, width), size, stride=1, padding=size // 2)[0, :height, :width]
    painted = image.clone()
    painted[:, latest >= 0] = colours[latest[latest >= 0]].T
    return painted


def _colours(ids: Tensor, classes: Classes) -> Tensor:
    return classes.colours[classes.indices(ids.cpu())]


def _dimmed(image: Tensor) -> Tensor:
    return image.cpu() // 2


def _to_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray(image.cpu().permute(1, 2, 0).numpy())


def _from_pillow(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1).contiguous()
