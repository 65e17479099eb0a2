"""Texture at several scales, from the structure tensor of log brightness and from changes of colour.

Logarithms make these the same in sun and in shade. They tell foliage from grass, and the straight lines of made
things from both.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from jointseg.features.image import RegionImage
from jointseg.pooling import WeightedMean

SCALES = (2, 4, 8)  # pixels
DARK = 8  # grey levels added before the logarithm, so that sensor noise in the black is no texture


def structure_features(pixels: Tensor, image: RegionImage) -> Tensor:
    """(R, 7 * len(SCALES)) for the regions of (B, 3, H, W) uint8 images."""
    cell = 2 * SCALES[0]  # of the finest map
    height, width = (-(-side // cell) for side in pixels.shape[2:])
    # A cell belongs to the region at its middle. Each region adds the cell at its centre, so that none is empty.
    rows, columns = (torch.arange(count, device=pixels.device) for count in (height, width))
    v, u = (
        (rows * cell + cell // 2).clamp(max=pixels.shape[2] - 1),
        (columns * cell + cell // 2).clamp(max=pixels.shape[3] - 1),
    )
    own_u, own_v = (image.centre / cell).long().unbind(1)
    regions = torch.cat([image.regions[:, v[:, None], u].flatten(), torch.arange(len(own_u), device=pixels.device)])
    own_cells = image.owners.place(own_v * width + own_u, height * width)
    cells = torch.cat([torch.arange(len(pixels) * height * width, device=pixels.device), own_cells])

    maps, rgb = [], pixels.transpose(0, 1)
    for octave in range(len(SCALES)):
        rgb = _halved(rgb)
        texture = texture_map(rgb).permute(1, 2, 3, 0).contiguous()
        maps.append(texture.index_select(2, columns >> octave).index_select(1, rows >> octave) if octave else texture)
    return WeightedMean(regions, cells, image.area.new_ones(len(cells)), len(own_u))(torch.cat(maps, 3).flatten(0, 2))


def texture_map(rgb: Tensor) -> Tensor:
    """(3, B, h, w) from 0 to 255 -> (7, B, h / 2, w / 2).

    The channels are log energy, upright against level edges, slanted edges, coherence, either axis against the
    diagonals, and the log change of green and of blue.
    """
    grey = (rgb.mean(0, keepdim=True) + DARK).log()
    planes = pad(torch.cat([grey, (rgb[1:] + DARK).log() - grey]), (1, 1, 1, 1), mode="replicate")
    across, down = planes[..., 1:-1, 2:] - planes[..., 1:-1, :-2], planes[..., 2:, 1:-1] - planes[..., :-2, 1:-1]
    products = torch.stack([across[0].square(), down[0].square(), across[0] * down[0]])
    xx, yy, xy = _blurred(_halved(products))
    energy = xx + yy + 1e-4
    axial, slanted = (xx - yy) / energy, 2 * xy / energy
    structure = [energy.log(), axial, slanted.abs(), torch.hypot(axial, slanted), axial.square() - slanted.square()]
    return torch.cat([torch.stack(structure), (_halved(across[1:].abs() + down[1:].abs()) + 2e-3).log()])


def _halved(planes: Tensor) -> Tensor:
    """(C, B, h, w) -> float means of 2 x 2 blocks. An odd last row or column stands alone."""
    if planes.shape[2] % 2:
        planes = torch.cat([planes, planes[:, :, -1:]], 2)
    rows = planes[:, :, ::2].float() + planes[:, :, 1::2]
    if rows.shape[3] % 2:
        rows = torch.cat([rows, rows[..., -1:]], 3)
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25).contiguous()


def _blurred(planes: Tensor) -> Tensor:
    """(C, B, h, w) -> means of 3 x 3 blocks; several times faster on the CPU than avg_pool2d."""
    padded = pad(planes, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
