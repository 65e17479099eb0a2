"""Point clouds and their labels. Rows keep their order and their coordinates, in both directions."""

from pathlib import Path

from jointseg.errors import InputError
from jointseg.geometry.cloud import PointCloud
from jointseg.io.points.arrays import read_bin, read_npy, read_point_labels
from jointseg.io.points.delimited import read_delimited
from jointseg.io.points.fields import MAX_BYTES, MAX_POINTS, Columns, to_cloud
from jointseg.io.points.las import LAS_SUFFIXES, read_las
from jointseg.io.points.pcd import read_pcd
from jointseg.io.points.ply import read_ply
from jointseg.io.points.writing import write_points
from jointseg.io.text import reading

__all__ = ["MAX_POINTS", "POINT_SUFFIXES", "read_point_labels", "read_points", "write_points"]

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".xyz", ".pts", ".asc")
_TABLES = {".bin": read_bin, ".npy": read_npy} | dict.fromkeys(_TEXT_SUFFIXES, read_delimited)
_SELF_DESCRIBING = {".pcd": read_pcd, ".ply": read_ply} | dict.fromkeys(LAS_SUFFIXES, read_las)
POINT_SUFFIXES = (*_TABLES, *_SELF_DESCRIBING)


def read_points(path: Path | str, columns: Columns = None) -> PointCloud:
    """Every row of a point file, invalid ones too.

    Args:
        columns: for .bin, .npy and text, the number of columns, or their names, such as ["u", "v", "x", "y", "z"].
    """
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix not in POINT_SUFFIXES:
            raise InputError(f"{suffix!r} is not a point format; convert it to one of {', '.join(POINT_SUFFIXES)}")
        size = path.stat().st_size
        if size == 0:
            raise InputError("it is empty; copy it again, or remove it to label the frame from its image alone")
        if size > MAX_BYTES:
            raise InputError(
                f"it is above the limit of {MAX_BYTES >> 30} GiB or {MAX_POINTS:,} points; split or thin it"
            )
        return to_cloud(_TABLES[suffix](path, columns) if suffix in _TABLES else _SELF_DESCRIBING[suffix](path), path)
