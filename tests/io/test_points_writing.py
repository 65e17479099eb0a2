import laspy
import numpy as np
import pytest
import torch
from laspy.vlrs.known import WktCoordinateSystemVlr

from jointseg.classes import Class, Classes
from jointseg.errors import InputError
from jointseg.geometry.cloud import PointCloud
from jointseg.io import read_points, write_points

CLASSES = Classes((Class("road", (40,), (128, 64, 128)), Class("é\nend_header", (300,), (0, 0, 255))), void_id=255)
LOCAL = np.array([[1.5, -2.25, 3], [0, 0, 0], [np.nan, 1, 1], [-80.123456, 5, 6]])
MAP = np.where([[True], [False], [False], [True]], LOCAL + np.array([637_000, 5_851_000, 400]), LOCAL)
EXPECTED = {"label": [40, 255, 255, 300], "confidence": [0.5, 0, 0, 0.75], "seen": [1, 0, 0, 0], "valid": [1, 0, 0, 1]}
COLOURS = [[128, 64, 128], [0, 0, 0], [0, 0, 0], [0, 0, 255]]


def write(path, xyz, device="cpu", source=None):
    cloud = PointCloud(torch.tensor(xyz, device=device), torch.tensor([7.0, 0, 0, 200], device=device), source=source)
    values = ([40, 40, 40, 300], [0.5, 0.5, 0.5, 0.75], [True, True, False, False])
    write_points(path, cloud, *(torch.tensor(each, device=device) for each in values), CLASSES)
    return path


def test_a_label_file_has_one_uint32_a_row_with_void_for_invalid_rows(tmp_path, device):
    assert np.fromfile(write(tmp_path / "08" / "a.label", LOCAL, device), "<u4").tolist() == EXPECTED["label"]


@pytest.mark.parametrize("xyz", [LOCAL.astype("f4"), MAP])
def test_ply_keeps_every_row_exactly_and_is_coloured_by_class(tmp_path, xyz, device):
    header, data = write(tmp_path / "a.ply", xyz, device).read_bytes().split(b"\nend_header\n")
    types = {"float": "<f4", "double": "<f8", "uchar": "u1", "ushort": "<u2"}
    declared = [line.split() for line in header.decode("ascii").splitlines() if line.startswith("property")]
    rows = np.frombuffer(data, [(name, types[kind]) for _, kind, name in declared])
    np.testing.assert_array_equal(rows[["x", "y", "z"]].tolist(), xyz)
    np.testing.assert_array_equal(rows[["red", "green", "blue"]].tolist(), COLOURS)
    assert {name: rows[name].tolist() for name in EXPECTED} == EXPECTED


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("xyz", [LOCAL, MAP])
def test_las_keeps_coordinates_to_a_micrometre_and_withholds_invalid_rows(tmp_path, xyz, suffix, device):
    las = laspy.read(write(tmp_path / f"a{suffix}", xyz, device))
    assert las.header.are_points_compressed == (suffix == ".laz")
    np.testing.assert_allclose(las.xyz[[0, 3]], xyz[[0, 3]], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(np.c_[las.red, las.green, las.blue] >> 8, COLOURS)
    assert {name: las[name].tolist() for name in EXPECTED} == EXPECTED
    assert (list(las.withheld), list(las.intensity)) == ([0, 1, 1, 0], [7, 0, 0, 200])
    assert list(las.classification) == [40, 255, 255, 0]


def test_invalid_rows_of_a_scan_read_back_from_las_as_invalid(tmp_path):
    assert read_points(write(tmp_path / "a.las", LOCAL)).valid.tolist() == [True, False, False, True]


def test_las_keeps_the_inputs_coordinate_system(tmp_path):
    source = laspy.create(point_format=6)
    source.header.global_encoding.wkt = True
    source.header.vlrs.append(WktCoordinateSystemVlr('PROJCS["a map"]'))
    source.write(tmp_path / "in.las")
    written = laspy.read(write(tmp_path / "out.laz", MAP, source=tmp_path / "in.las"))
    assert written.header.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["a map"]'


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.pcd: .* use \.label, \.ply, \.las or \.laz"):
        write(tmp_path / "a.pcd", LOCAL)
