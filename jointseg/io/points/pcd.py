"""The Point Cloud Library's PCD, from its first header to version 0.7."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jointseg.errors import InputError
from jointseg.io.points.fields import MAX_BYTES, Fields, check_count
from jointseg.io.points.records import Column, numbered_lines, parse_declared, read_bytes, read_header, unpack


def read_pcd(path: Path) -> Fields:
    with path.open("rb") as file:
        lines = read_header(file, "DATA")
        header = {key.upper(): words for key, *words in lines}
        try:
            columns, rows = _columns(header), _rows(header)
        except (KeyError, IndexError, TypeError, ValueError, SyntaxError):
            raise InputError(
                "its header needs FIELDS, with one valid SIZE, TYPE and COUNT for each, and POINTS equal to WIDTH "
                "times HEIGHT; export it again"
            ) from None
        check_count(rows)
        encoding = " ".join(header["DATA"]).lower()
        if encoding == "ascii":
            return parse_declared(numbered_lines(file, len(lines) + 1), columns, rows)
        if encoding == "binary":
            return unpack(read_bytes(file, rows * sum(column.size for column in columns)), columns, rows)
        if encoding == "binary_compressed":
            return _read_compressed(file, columns, rows)
    raise InputError(f"its DATA is {encoding!r}; export it as ascii, binary or binary_compressed")


def _columns(header: dict[str, list[str]]) -> list[Column]:
    names = header.get("FIELDS") or header["COLUMNS"]
    sizes, kinds, counts = (
        header.get(key, [default] * len(names)) for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    )
    return [
        Column(name, np.dtype({"F": "<f", "I": "<i", "U": "<u"}[kind.upper()] + str(_whole(size))), _whole(count))
        for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True)
        if _whole(count) and _whole(size)
    ]


def _rows(header: dict[str, list[str]]) -> int:
    grid = _whole(header["WIDTH"][0]) * _whole(header.get("HEIGHT", ["1"])[0]) if "WIDTH" in header else None
    rows = _whole(header["POINTS"][0]) if "POINTS" in header else grid
    if rows is None or (grid and grid != rows):
        raise ValueError
    return rows


def _whole(word: str) -> int:
    if not word.isdecimal():
        raise ValueError
    return int(word)


def _read_compressed(file: BinaryIO, columns: list[Column], rows: int) -> Fields:
    from jointseg.io.points.lzf import decompress  # imports Numba

    packed, size = struct.unpack("<II", read_bytes(file, 8)) if rows else (0, 0)
    if size != rows * sum(column.size for column in columns):
        columns = [column for column in columns if column.name != "_"]  # PCL leaves the padding out
    if size == rows * sum(column.size for column in columns) and size < MAX_BYTES:
        source, data = np.frombuffer(read_bytes(file, packed), np.uint8), np.empty(size, np.uint8)
        if decompress(source, data):
            return unpack(data, columns, rows, by_column=True)
    raise InputError("its compressed data is damaged, or does not match its header; export it again")
