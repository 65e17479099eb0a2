"""Rows of typed columns, as text or packed bytes: the body of PCD, PLY and delimited files."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from jointseg.errors import InputError
from jointseg.io.points.fields import Fields, check_count, locate

_MAX_HEADER_LINES = 10_000
_SINGLE_PRECISION_RANGE = 1e4  # metres; beyond it float32 loses millimetres


class Column(NamedTuple):
    name: str
    dtype: np.dtype
    repeats: int = 1  # only the first is read

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.repeats


def read_header(file: BinaryIO, last: str) -> list[list[str]]:
    """The words of each line, up to the one that starts with `last`."""
    lines: list[list[str]] = []
    while len(lines) < _MAX_HEADER_LINES and (line := file.readline(1 << 16)):
        lines.append(line.decode("utf-8-sig", errors="replace").split() or [""])
        if lines[-1][0].lower() == last.lower():
            return lines
    raise InputError(f"its header has no `{last}` line, so it is truncated or in another format; export it again")


def read_bytes(file: BinaryIO, size: int) -> bytes:
    """The next `size` bytes, which must all be there."""
    start = file.tell()
    if (left := file.seek(0, io.SEEK_END) - start) < size:
        raise InputError(f"it is truncated: its header promises {size:,} bytes and {left:,} follow; copy it again")
    file.seek(start)
    return file.read(size)


def unpack(data: bytes | np.ndarray, columns: Sequence[Column], rows: int, by_column: bool = False) -> Fields:
    """Fields from packed bytes, stored row after row or column after column."""
    starts = np.cumsum([0, *(column.size for column in columns)]).tolist()
    fields: Fields = {}
    for field, place in locate([column.name for column in columns]).items():
        offset, stride = (starts[place] * rows, columns[place].size) if by_column else (starts[place], starts[-1])
        fields[field] = np.ndarray(rows, columns[place].dtype, memoryview(data)[offset:], strides=stride)  # type: ignore[arg-type]
    return fields


def parse_declared(lines: Iterable[tuple[int, str]], columns: Sequence[Column], rows: int) -> Fields:
    """Fields from numbered lines whose columns and number a header has declared."""
    starts = np.cumsum([0, *(column.repeats for column in columns)]).tolist()
    places = locate([column.name for column in columns])
    fields = parse_rows(lines, starts[-1], {field: starts[place] for field, place in places.items()})
    if (found := len(fields["x"])) != rows:
        raise InputError(f"its header promises {rows:,} points and {found:,} follow; if it is truncated, copy it again")
    for field, place in places.items():
        # Map coordinates are often written in full under a header that calls them float32.
        if columns[place].dtype == np.float32 and not (np.abs(fields[field]) > _SINGLE_PRECISION_RANGE).any():
            fields[field] = fields[field].astype(np.float32)
    return fields


def parse_rows(
    lines: Iterable[tuple[int, str]], width: int, places: Mapping[str, int], delimiter: str | None = None
) -> Fields:
    """float64 fields from numbered lines of `width` cells, of which only those at `places` need be numbers."""
    lines = list(lines)
    check_count(len(lines))
    if not lines:
        return {field: np.empty(0) for field in places}
    current = lines[0]

    def watched() -> Iterator[str]:  # loadtxt takes a line at a time, so the last one taken is the one at fault
        nonlocal current
        for current in lines:
            yield current[1]

    try:
        if width > len(current[1]):  # before a row type of that width is built
            raise ValueError
        dtype = [(str(place), "f8" if place in places.values() else "U1") for place in range(width)]
        table = np.loadtxt(watched(), dtype, delimiter=delimiter, comments=None, quotechar='"', ndmin=1)
    except ValueError:
        raise InputError(
            f"line {current[0]} ({current[1][:80]!r}) is not {width} columns with plain numbers for "
            f"{', '.join(places)}; correct or remove it, or if the file is truncated, copy it again"
        ) from None
    return {field: table[str(place)] for field, place in places.items()}


def numbered_lines(file: BinaryIO, first: int) -> list[tuple[int, str]]:
    """The rest of a file as (line number, text), without blank lines."""
    lines = file.read().decode("ascii", errors="replace").splitlines()
    return [(number, line) for number, line in enumerate(lines, first) if line.strip(" \t\0")]
