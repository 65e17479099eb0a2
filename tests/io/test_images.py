import struct
import zlib

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from jointseg.errors import InputError
from jointseg.io.images import read_image, write_image

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
GREY = RGB[..., 0]


def as_array(image):
    return image.permute(1, 2, 0).numpy()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (RGB[..., ::-1], RGB),
        (np.dstack([RGB[..., ::-1], np.full_like(GREY, 255)]), RGB),
        (RGB[..., ::-1].astype(np.uint16) * 257, RGB),
        *((GREY.astype(np.uint16) << spare, np.dstack([GREY] * 3)) for spare in (0, 2, 4, 8)),
        (GREY, np.dstack([GREY] * 3)),
    ],
)
def test_what_opencv_writes_reads_as_8_bit_rgb(tmp_path, suffix, stored, expected):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), stored)
    image = read_image(tmp_path / f"a{suffix}")
    assert image.dtype == torch.uint8 and image.is_contiguous()
    assert np.array_equal(as_array(image), expected)


def test_a_written_image_reads_back(tmp_path):
    write_image(tmp_path / "new" / "a.png", torch.from_numpy(RGB).permute(2, 0, 1))
    assert np.array_equal(cv2.imread(str(tmp_path / "new" / "a.png"))[..., ::-1], RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_as_opencv_applies_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif, subsampling=0)
    expected = cv2.imread(str(tmp_path / "a.jpg"))[..., ::-1]
    assert np.abs(as_array(read_image(tmp_path / "a.jpg")) - expected.astype(int)).max() <= 2


def test_a_real_rotated_photograph_matches_its_upright_twin(data):
    upright, rotated = (read_image(data / f"samples/images/exif/Landscape_{tag}.jpg").float() for tag in (1, 6))
    assert (upright - rotated).abs().mean() < 5


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_a_truncated_image_is_refused_by_name(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\..*corrupt.*export it again"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.fromarray(GREY).save(path)
    png = bytearray(path.read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    path.write_bytes(png)
    with pytest.raises(InputError, match=r"huge\.png.*limit of 160,000,000 pixels"):
        read_image(path)
