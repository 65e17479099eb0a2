"""LAS and LAZ, through laspy."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from jointseg.errors import InputError
from jointseg.io.points.fields import Fields, check_count

LAS_SUFFIXES = (".las", ".laz")
_GRID_STEPS = 2e9  # coordinates are stored as int32


def read_las(path: Path) -> Fields:
    import laspy
    from lazrs import LazrsError

    try:
        with laspy.open(path, read_evlrs=False) as reader:
            header = reader.header
            check_count(header.point_count)
            end = header.offset_to_point_data + header.point_count * header.point_format.size
            if not header.are_points_compressed and path.stat().st_size < end:
                raise ValueError(f"its header promises {header.point_count:,} points")
            points = reader.read_points(header.point_count)
    except InputError:
        raise
    except (laspy.LaspyException, LazrsError, ValueError, struct.error) as error:
        raise InputError(f"it is truncated, or not LAS ({error}); copy or export it again") from None
    fields = {axis: np.asarray(points[axis], np.float64) for axis in "xyz"}
    if points["intensity"].any():  # every LAS file has the field, measured or not
        fields["intensity"] = np.asarray(points["intensity"])
    return fields


def write_las(path: Path, properties: dict[str, np.ndarray], source: Path | None) -> None:
    """Write the (P,) arrays of `write_points`, in the coordinate system of `source` if that is LAS too."""
    import laspy

    header = _header(source)
    valid = properties["valid"] > 0
    xyz = np.stack([properties[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    header.offsets, header.scales = _grid(xyz[valid])
    extra = [
        name for name in properties if name not in header.point_format.dimension_names and name not in tuple("xyz")
    ]
    header.add_extra_dims([laspy.ExtraBytesParams(name, properties[name].dtype) for name in extra])

    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    las.x, las.y, las.z = np.where(valid[:, None], xyz, header.offsets).T  # LAS has no NaN
    las.withheld = ~valid
    las.return_number[:] = las.number_of_returns[:] = 1
    for name in extra:
        las[name] = properties[name]
    for name in ("red", "green", "blue"):
        las[name] = properties[name].astype(np.uint16) * 257
    if "intensity" in properties:
        intensity = np.nan_to_num(properties["intensity"]).clip(0, 65535)
        las.intensity = np.rint(intensity * (65535 if intensity.max(initial=0) <= 1 else 1)).astype(np.uint16)
    largest = header.point_format.dimension_by_name("classification").max
    las.classification = np.where(properties["label"] <= largest, properties["label"], 0).astype(np.uint8)
    las.write(path)


def _header(source: Path | None) -> Any:
    """A laspy header for coloured points, with the source's coordinate system."""
    import laspy

    records, uses_wkt = [], True
    if source is not None and source.suffix.lower() in LAS_SUFFIXES:
        with laspy.open(source) as reader:
            every = [*reader.header.vlrs, *(reader.header.evlrs or [])]
            records = [record for record in every if record.user_id == "LASF_Projection"]
            uses_wkt = reader.header.global_encoding.wkt or not records
    header = laspy.LasHeader(version="1.4", point_format=7 if uses_wkt else 2)  # format 7 forbids GeoTIFF keys
    header.global_encoding.wkt = uses_wkt
    header.vlrs.extend(records)
    return header


def _grid(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(3,) offsets and scales of the finest decimal grid, down to a micrometre, that holds (P, 3) points."""
    offsets = np.round((xyz.min(0) + xyz.max(0)) / 2, -3) if len(xyz) else np.zeros(3)  # 0 for a scanner's frame
    reach = np.abs(xyz - offsets).max(0, initial=1)
    return offsets, 10.0 ** np.maximum(np.ceil(np.log10(reach / _GRID_STEPS)), -6)
