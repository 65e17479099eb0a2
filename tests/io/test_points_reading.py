import io
import re
import struct

import laspy
import numpy as np
import pytest
import torch

from jointseg.errors import InputError
from jointseg.io import read_point_labels, read_points
from jointseg.io.points.lzf import decompress

TABLE = np.array([[1.5, -2.25, 3, 10], [4, 5.5, -6.125, 20], [0, 0, 0, 0], [np.nan, np.nan, np.nan, 0], [7, 8, 9, 30]])
CSV = "x,y,z,intensity\n" + "".join(",".join(f"{value:g}" for value in row) + "\n" for row in TABLE)
ROWS = CSV.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(suffix, content, columns=None):
        path = tmp_path / f"scan{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
        return read_points(path, columns)

    return read


def scan(columns, rows=3000, seed=0):
    """A street-like table: x, y, z, intensity, ring, time."""
    rng = np.random.default_rng(seed)
    angle, reach = np.linspace(0, 2 * np.pi, rows), rng.uniform(3, 40, rows)
    table = [reach * np.cos(angle), reach * np.sin(angle), rng.normal(-1.5, 0.5, rows), rng.random(rows)]
    return np.stack([*table, np.arange(rows) % 32, angle / 63][:columns], axis=1).astype("<f4")


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def las(xyz, compress=False):
    data = laspy.create(point_format=1)
    data.x, data.y, data.z = xyz.T
    file = io.BytesIO()
    data.write(file, do_compress=compress)
    return file.getvalue()


def lzf(data):
    """A greedy LZF encoder, written from the format's description."""
    out, at = bytearray(), 0
    while at < len(data):
        start = data.rfind(data[at : at + 3], max(0, at - 8192), at + 2) if at + 3 <= len(data) else -1
        if start < 0:
            out += bytes([len(data[at : at + 2]) - 1]) + data[at : at + 2]
            at += 2
            continue
        length = 3
        while length < 264 and at + length < len(data) and data[start + length] == data[at + length]:
            length += 1
        high, low = divmod(at - start - 1, 256)
        out += bytes([(length - 2) << 5 | high, low] if length < 9 else [224 | high, length - 9, low])
        at += length
    return bytes(out)


def random_columns(seed, counts=(1,)):
    """Name -> (P, count) values: x, y, z and intensity among other columns, in any order and of any type."""
    rng = np.random.default_rng(seed)
    rows = 2 * rng.integers(1, 20)
    columns = [(axis, rng.normal(0, 9, (rows, 1)).astype(rng.choice(["f4", "f8"]))) for axis in "xyz"]
    columns.append(("intensity", rng.integers(0, 99, (rows, 1)).astype(rng.choice(["u1", "u2", "i4", "f4"]))))
    for name in ("_", "ring", "_"):
        columns.append((name, rng.integers(0, 9, (rows, rng.choice(counts))).astype(rng.choice(["u1", "i2", "f8"]))))
    return [columns[index] for index in rng.permutation(len(columns))]


def body(columns, order):
    """The rows as text if `order` is None, else as bytes in that order."""
    rows = [[values[row] for _, values in columns] for row in range(len(columns[0][1]))]
    if order is None:
        return "".join(" ".join(repr(v) for cell in row for v in cell.tolist()) + "\n" for row in rows).encode()
    return b"".join(cell.astype(cell.dtype.newbyteorder(order)).tobytes() for row in rows for cell in row)


def pcd(columns, encoding, padded=True):
    rows = len(columns[0][1])
    described = [(name, each.itemsize, each.dtype.kind.upper(), each.shape[1]) for name, each in columns]
    header = "# .PCD v0.7\nVERSION .7\n"
    for key, words in zip(("FIELDS", "SIZE", "TYPE", "COUNT"), zip(*described, strict=True), strict=True):
        header += f"{key} {' '.join(map(str, words))}\n"
    header += f"WIDTH {rows // 2}\nHEIGHT 2\nPOINTS {rows}\nDATA {encoding}\n"
    if encoding != "binary_compressed":
        return header.encode() + body(columns, None if encoding == "ascii" else "<")
    data = b"".join(values.tobytes() for name, values in columns if padded or name != "_")
    return header.encode() + struct.pack("<II", len(lzf(data)), len(data)) + lzf(data)


def ply(columns, encoding):
    order = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}[encoding]
    header = f"ply\nformat {encoding} 1.0\ncomment é\nelement camera 1\nproperty uchar id\n"
    header += f"element vertex {len(columns[0][1])}\n"
    header += "".join(f"property {values.dtype.name} {name}\n" for name, values in columns)
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    return header.encode() + (b"7" if order else b"7\n") + body(columns, order) + b"3 0 1 2\n"


def assert_holds(cloud, columns):
    np.testing.assert_array_equal(cloud.xyz, np.hstack([dict(columns)[axis] for axis in "xyz"]))
    np.testing.assert_array_equal(cloud.intensity, dict(columns)["intensity"][:, 0])


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_with_any_fields_padding_and_trailing_bytes(read, encoding):
    for seed in range(30):
        columns = random_columns(seed, counts=(0, 1, 4))
        assert_holds(read(".pcd", pcd(columns, encoding, padded=seed % 2) + bytes(seed)), columns)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_with_any_properties_among_other_elements(read, encoding):
    for seed in range(30):
        columns = random_columns(seed)
        assert_holds(read(".PLY", ply(columns, encoding)), columns)


def test_the_oldest_pcd_header_and_map_coordinates_called_float32(read):
    cloud = read(".pcd", "COLUMNS x y z\r\nPOINTS 1\r\nDATA ascii\r\n637012.345 5851000.125 3\r\n")
    assert cloud.xyz.tolist() == [[637012.345, 5851000.125, 3]]


def test_lzf_inverts_an_encoder_and_rejects_every_prefix():
    rng = np.random.default_rng(0)
    data = np.tile(rng.integers(0, 4, 500, dtype=np.uint8).repeat(rng.geometric(0.3, 500)), 2)
    packed, target = np.frombuffer(lzf(data.tobytes()), np.uint8), np.empty_like(data)
    assert decompress(packed, target) and np.array_equal(target, data)
    assert not any(decompress(packed[:end], target) for end in range(len(packed)))
    assert not decompress(packed, target[:-1])


@pytest.mark.parametrize("columns", [3, 4, 5, 6])
def test_a_bins_column_count_comes_from_its_values_in_any_row_order(read, columns):
    for seed in range(5):
        table = scan(columns, seed=seed)
        table = np.random.default_rng(seed).permutation(table) if seed % 2 else table
        np.testing.assert_array_equal(read(".bin", table.tobytes()).xyz, table[:, :3])


def test_alternating_beams_are_not_taken_for_six_columns(read):
    table = scan(3)
    table[::2, 2] += 4
    np.testing.assert_array_equal(read(".bin", table.tobytes(), 3).xyz, table)


def test_a_bin_whose_values_leave_doubt_needs_the_setting(read):
    table = np.random.default_rng(0).normal(size=(3000, 4)).astype("<f4")
    with pytest.raises(InputError, match="3 or 4 or 5 or 6 columns; set `point_columns`"):
        read(".bin", table.tobytes())
    np.testing.assert_array_equal(read(".bin", table.tobytes(), 4).intensity, table[:, 3])


def test_npy_flat_organised_or_structured_keeps_rows_and_precision(read):
    table = TABLE[:4] + 5_000_000.001
    for array in (table, np.asfortranarray(table), table.reshape(2, 2, 4), np.rec.fromarrays(table.T, names="X,Y,Z,i")):
        np.testing.assert_array_equal(read(".npy", npy(array)).xyz, table[:, :3])


def test_projected_points_are_named_by_the_setting_or_a_header(read):
    table = np.array([[10, 20, 1, 2, 3]], "<f4")
    names = ["u", "v", "x", "y", "z"]
    for cloud in (
        read(".bin", table.tobytes(), names),
        read(".txt", "10 20 1 2 3", names),
        read(".csv", "U,V,X,Y,Z\n10,20,1,2,3"),
    ):
        assert (cloud.pixels.tolist(), cloud.xyz.tolist(), cloud.intensity) == ([[10, 20]], [[1, 2, 3]], None)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        ROWS,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.upper(),
        CSV.replace(",", "\t"),
        CSV.replace(",", "   "),
        CSV.replace(",", ", "),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace("\n", "\n\n,,,\n"),
        CSV.replace("\n", ",\n"),
        CSV.replace("nan", ""),
        CSV + "# the end",
        "sep=,\nScan of 3 May\n" + CSV,
        "//X,Y,Z,Scalar_Intensity\n5\n" + ROWS,
        "# x [m] y [m] z [m] intensity\n" + ROWS.replace(",", " "),
        "Easting Northing Elevation Intensity\n" + ROWS.replace(",", " "),
        "5\n" + ROWS.replace(",", " "),
        re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
        ",x,y,z,intensity\n" + re.sub(r"(?m)^(?=.)", "17,", ROWS),
        "note,x,y,z,intensity\n" + re.sub(r"(?m)^(?=.)", '"a, b",', ROWS),
    ],
)
def test_text_gives_the_same_cloud_however_it_is_saved(read, text):
    cloud = read(".csv", text)
    np.testing.assert_array_equal(torch.column_stack([cloud.xyz, cloud.intensity]), TABLE)
    assert cloud.valid.tolist() == [True, True, False, False, True]


def test_a_first_row_with_empty_cells_keeps_its_place(read):
    assert read(".csv", "x,y,z,i\nm,m,m,\n,,,0\n1,2,3,4").valid.tolist() == [False, True]


def test_text_round_trips_what_numpy_writes(read):
    rng = np.random.default_rng(0)
    for _ in range(40):
        table = rng.normal(size=(rng.integers(1, 9), rng.integers(3, 7))) * 10.0 ** rng.integers(-6, 8)
        file = io.StringIO()
        np.savetxt(file, table, rng.choice(["%.17g", "%+.18e"]), rng.choice([*" ,;\t|"]), header=rng.choice(["", "a"]))
        np.testing.assert_array_equal(read(".xyz", file.getvalue()).xyz, table[:, :3])


COLUMNS = random_columns(0)
BAD = [
    (".bin", b"", None, "empty"),
    (".bin", scan(4).tobytes()[:-3], None, "truncated"),
    (".bin", scan(4).tobytes()[:-4], 4, "truncated"),
    (".bin", scan(4).tobytes()[:-12], None, "truncated"),
    (".bin", scan(4, 3001).tobytes()[:-4], None, "truncated"),  # what is left divides by 3
    (".bin", scan(5).tobytes(), 4, "set `point_columns: 5`"),
    (".bin", scan(4).astype("f8").tobytes(), None, "save it as float32"),
    (".npy", npy(scan(4))[:-8], None, "truncated"),
    (".npy", npy(scan(4).T), None, "shape is (4, 3000)"),
    (".npy", npy(np.array([[{}, {}, {}]])), None, "not an array of numbers"),
    (".npy", npy(scan(4)), 5, "4 columns, but 5 are expected"),
    (".pcd", pcd(COLUMNS, "binary")[:-1], None, "truncated"),
    (".pcd", pcd(COLUMNS, "binary_compressed")[:-1], None, "truncated"),
    (".pcd", pcd(COLUMNS, "ascii").rsplit(b"\n", 2)[0], None, "truncated"),
    (".pcd", pcd(COLUMNS, "binary").replace(b"HEIGHT 2", b"HEIGHT 3"), None, "POINTS equal to WIDTH"),
    (".pcd", "FIELDS x y\nPOINTS 1\nDATA ascii\n1 2", None, "is named z"),
    (".pcd", "FIELDS x y z\nPOINTS 99999999999\nDATA binary\n", None, "above the limit of 20,000,000"),
    (".ply", "ply\nformat ascii 1.0\nelement vertex 20000001\nend_header\n", None, "above the limit"),
    (".ply", ply(COLUMNS, "binary_big_endian")[:-20], None, "truncated"),
    (".ply", CSV, None, "no `end_header`"),
    (".las", las(scan(3))[:-28], None, "truncated"),
    (".laz", las(scan(3), compress=True)[:-999], None, "truncated"),
    (".las", CSV, None, "not LAS"),
    (".csv", CSV + "1,2\n", None, "line 7 ('1,2')"),
    (".csv", CSV.replace("5.5", "5,5"), None, "line 3"),
    (".csv", CSV.replace("1.5", "#DIV/0!"), None, "line 2"),
    (".csv", "1,2,oops\n" + ROWS, None, "line 1"),
    (".csv", "x,y,z\n1,oops,3\n4,5,6", None, "line 2"),
    (".csv", "x;y;z\n1.5;2;3\n1,234;2;3", None, "line 3"),
    (".csv", "id,a,b,c\n" + ROWS, None, "name the coordinates x, y and z"),
    (".csv", CSV.encode("utf-16"), None, "save it as UTF-8"),
    (".e57", CSV, None, "not a point format"),
]


@pytest.mark.parametrize(("suffix", "content", "columns", "message"), BAD, ids=[f"{b[0]} {b[3]}" for b in BAD])
def test_bad_point_files_name_the_file_and_the_cause(read, suffix, content, columns, message):
    with pytest.raises(InputError, match=f"scan{suffix}: .*{re.escape(message)}"):
        read(suffix, content, columns)


def test_an_oversized_bin_is_refused_by_its_size_alone(tmp_path):
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(1 << 30)
    with pytest.raises(InputError, match="above the limit"):
        read_points(tmp_path / "huge.bin")


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        *((".pcd", pcd(COLUMNS, encoding)) for encoding in ("ascii", "binary", "binary_compressed")),
        *((".ply", ply(COLUMNS, encoding)) for encoding in ("ascii", "binary_big_endian")),
        (".csv", CSV.encode()),
    ],
    ids=range(6),
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read, suffix, content):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        start = rng.integers(min(len(content), 400))
        patch = rng.choice([*'09-\n ,"x\0é', "", "99999999999"]).encode()
        try:
            read(suffix, content[:start] + patch + content[start + rng.choice([0, 1, 5, 9999]) :])
        except InputError as error:
            refused += 1
            assert f"scan{suffix}" in str(error)
    assert refused > 40


def test_point_labels_are_the_low_16_bits_and_must_match_the_scan(tmp_path):
    np.array([10, 7 << 16 | 252, 0xFFFFFFFF], "<u4").tofile(tmp_path / "a.label")
    assert read_point_labels(tmp_path / "a.label", 3).tolist() == [10, 252, 65535]
    with pytest.raises(InputError, match=r"a\.label: it holds 3 labels .* its scan has 4 points"):
        read_point_labels(tmp_path / "a.label", 4)
