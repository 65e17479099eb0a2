"""PLY: the vertices of a text or binary file, in either byte order."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jointseg.errors import InputError
from jointseg.io.points.fields import Fields, check_count
from jointseg.io.points.records import Column, numbered_lines, parse_declared, read_bytes, read_header, unpack

_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_SIZED_TYPES = {name: name for name in (*_TYPES.values(), "int64", "uint64")}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass
class _Element:
    name: str
    rows: int
    columns: list[Column] = field(default_factory=list)
    has_list: bool = False


def read_ply(path: Path) -> Fields:
    with path.open("rb") as file:
        lines = read_header(file, "end_header")
        try:
            encoding, elements = _parse_header(lines)
            *before, vertex = elements[: [element.name for element in elements].index("vertex") + 1]
        except (KeyError, IndexError, ValueError):
            raise InputError(
                "its header needs a `format` and a `vertex` element of known types; export it again"
            ) from None
        check_count(vertex.rows)
        if vertex.has_list or (encoding != "ascii" and any(element.has_list and element.rows for element in before)):
            raise InputError("it has a list property before or among its vertices; export the points alone")
        if encoding == "ascii":
            first = sum(element.rows for element in before)
            body = numbered_lines(file, len(lines) + 1)[first : first + vertex.rows]
            return parse_declared(body, vertex.columns, vertex.rows)
        for element in (*before, vertex):
            data = read_bytes(file, element.rows * sum(column.size for column in element.columns))
        return unpack(data, vertex.columns, vertex.rows)


def write_ply(path: Path, properties: dict[str, np.ndarray], comments: list[str]) -> None:
    """Write (P,) arrays as the properties of binary vertices."""
    names = {sized: name for name, sized in _TYPES.items()}
    dtype = [(name, values.dtype.newbyteorder("<")) for name, values in properties.items()]
    vertices = np.rec.fromarrays(list(properties.values()), dtype=dtype)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment.encode('unicode_escape').decode()}" for comment in comments),
        f"element vertex {len(vertices)}",
        *(f"property {names[values.dtype.name]} {name}" for name, values in properties.items()),
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        vertices.tofile(file)


def _parse_header(lines: list[list[str]]) -> tuple[str, list[_Element]]:
    encoding, elements = "", []
    for keyword, *words in lines:
        if keyword == "format":
            encoding = words[0]
        elif keyword == "element":
            if not words[1].isdecimal():
                raise ValueError
            elements.append(_Element(words[0], int(words[1])))
        elif keyword == "property" and words[0] == "list":
            elements[-1].has_list = True
        elif keyword == "property":
            dtype = np.dtype((_TYPES | _SIZED_TYPES)[words[0]]).newbyteorder(_BYTE_ORDERS[encoding])  # type: ignore[arg-type]
            elements[-1].columns.append(Column(words[1], dtype))
    return encoding, elements
