"""Bare arrays: float32 .bin, NumPy's .npy, and SemanticKITTI's .label."""

from pathlib import Path
from tokenize import TokenError

import numpy as np
import torch
from torch import Tensor

from jointseg.errors import InputError
from jointseg.io.points.fields import Columns, Fields, check_count, column_count, locate, names_for
from jointseg.io.points.row_width import WIDTHS, evident_width
from jointseg.io.text import reading


def read_bin(path: Path, columns: Columns) -> Fields:
    size = path.stat().st_size
    if size % 4:
        raise InputError(f"its {size:,} bytes are not whole float32 values, so it is truncated; copy it again")
    given = column_count(columns)
    check_count(size // 4 // (given or max(WIDTHS)))
    values = np.fromfile(path, "<f4")
    width = _width(values, given)
    check_count(len(values) // width)
    table = values.reshape(-1, width)
    fields = _fields(table, columns)
    sample = np.abs(fields["x"][:: len(table) // 1000 + 1])
    if np.mean((sample > 1e12) & (sample < np.inf) | (sample < 1e-18) & (sample > 0)) > 0.1:
        raise InputError("its values are not coordinates when read as float32; save it as float32, or as .npy")
    return fields


def read_npy(path: Path, columns: Columns) -> Fields:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # reads only the header, and never unpickles
    except (ValueError, SyntaxError, TypeError, OverflowError, TokenError) as error:
        raise InputError(f"it is truncated, or not an array of numbers ({error}); save it with numpy.save") from None
    if array.dtype.names:
        check_count(array.size)
        fields = {field: array[array.dtype.names[at]].ravel() for field, at in locate(array.dtype.names).items()}
    elif array.ndim < 2 or not array.shape[-1] or (columns is None and array.shape[-1] not in WIDTHS):
        raise InputError(f"its shape is {array.shape}; save one point a row, in 3 to 6 columns or `point_columns`")
    else:
        check_count(array.size // array.shape[-1])
        fields = _fields(array.reshape(-1, array.shape[-1]), columns)
    if any(values.dtype.kind not in "fiu" or len(values) != len(fields["x"]) for values in fields.values()):
        raise InputError(f"it holds {array.dtype}, which is not one number a column; save it as float32 or float64")
    return fields


def read_point_labels(path: Path | str, rows: int) -> Tensor:
    """(P,) int32 class ids from a .label file, for a scan of `rows` points. The high 16 bits are the instance."""
    with reading(path):
        size = Path(path).stat().st_size
        if size != 4 * rows:
            raise InputError(
                f"it holds {size // 4:,} labels ({size:,} bytes) but its scan has {rows:,} points, so one of them is "
                "truncated or they are not partners; copy both again"
            )
        return torch.from_numpy((np.fromfile(path, "<u4") & 0xFFFF).astype(np.int32))


def _fields(table: np.ndarray, columns: Columns) -> Fields:
    """(P, C) -> its fields."""
    return {field: table[:, place] for field, place in locate(names_for(table.shape[1], columns)).items()}


def _width(values: np.ndarray, given: int | None) -> int:
    """The number of columns in (N,) values: the setting, unless they contradict it, or else what they show."""
    evident = evident_width(values) if given is None or given in WIDTHS else None
    if given and evident and given != evident:
        raise InputError(
            f"it is read with {given} columns, but its values repeat in rows of {evident}; "
            f"set `point_columns: {evident}` in dataset.yaml"
        )
    possible = [width for width in ([given or evident] if given or evident else WIDTHS) if width]
    fitting = [width for width in possible if len(values) % width == 0]
    if not fitting:
        raise InputError(
            f"its {len(values):,} values do not fill rows of {' or '.join(map(str, possible))} columns, so it is "
            "truncated or has another column count; copy it again, or set `point_columns` in dataset.yaml"
        )
    if len(fitting) > 1:
        raise InputError(
            f"its values could be rows of {' or '.join(map(str, fitting))} columns; set `point_columns` in dataset.yaml"
        )
    return fitting[0]
