"""Delimited text: one point a line, perhaps under a header and titles, as scripts and spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from jointseg.errors import InputError
from jointseg.io.points.fields import Columns, Fields, check_count, locate, names_for, plain_name
from jointseg.io.points.records import parse_rows
from jointseg.io.text import read_text

_DELIMITERS = (";", "\t", "|", ",", None)  # None is any white space
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_COMMENTS = ("#", "//", "%")
_MAX_PREAMBLE = 100


def read_delimited(path: Path, columns: Columns) -> Fields:
    text = read_text(path)
    check_count(text.count("\n") - _MAX_PREAMBLE)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"')]
    start, delimiter = _first_point(lines)
    header, title_end = _header(lines[:start], delimiter)
    for number, line in lines[title_end:start]:
        # What is passed over must not be a damaged point. A lone integer is the count that .pts files start with.
        if _NUMBER.fullmatch(re.split(r'[\s;|"]+', line.strip(' \t;|,"'))[0]) and not line.strip().isdecimal():
            raise InputError(f"line {number} ({line[:80]!r}) is neither a header nor a point; correct or remove it")

    body = [(number, line) for number, line in lines[start:] if not line.lstrip().startswith(_COMMENTS)]
    if delimiter != "," and not any("." in line for _, line in body):
        body = [(number, line.replace(",", ".")) for number, line in body]
    cells = _split(body[0][1], delimiter)
    if delimiter:  # an empty cell is a missing value
        empty = re.compile(rf"(?:^|(?<=[{delimiter}])) *(?=[{delimiter}]|$)")
        body = [(number, empty.sub("nan", line)) for number, line in body]
    width = len(_trimmed(cells))
    if header and (columns is None or isinstance(columns, int)):
        if not width <= len(header) <= len(cells):
            raise InputError(
                f"its header names {len(header)} columns and line {body[0][0]} has {width}; make them agree"
            )
        names: Sequence[str] = header
    else:
        names = names_for(width, columns)
    return parse_rows(body, len(cells), locate(names), delimiter)


def _first_point(lines: list[tuple[int, str]]) -> tuple[int, str | None]:
    """The index of the first line that holds three numbers, and the delimiter that parts them."""
    for index, (_, line) in enumerate(lines[:_MAX_PREAMBLE]):
        if line.lstrip().startswith(_COMMENTS):
            continue
        for delimiter in _DELIMITERS:
            if sum(bool(_NUMBER.fullmatch(cell)) for cell in _split(line, delimiter)) >= 3:
                return index, delimiter
    raise InputError("no line near its top holds three numbers; write one point a line, as x, y, z")


def _header(preamble: list[tuple[int, str]], delimiter: str | None) -> tuple[list[str], int]:
    """The column names above the first point, if any, and the index of the first line after them."""
    unknown: list[str] = []
    for index, (_, line) in reversed(list(enumerate(preamble))):
        bare = re.sub(r" ?(\(\w*\)|\[\w*\])", "", line.lstrip("#/% "))  # units would count as columns
        names = max((_trimmed(_split(bare, each)) for each in (delimiter, ",", None)), key=_axes_named)
        if _axes_named(names) == 3:
            return names, index + 1
        if len(names) >= 3 and not line.lstrip().startswith(_COMMENTS):
            unknown = unknown or names
    return unknown, 0


def _axes_named(names: list[str]) -> int:
    return len({plain_name(name) for name in names} & {"x", "y", "z"})


def _split(line: str, delimiter: str | None) -> list[str]:
    line = line[: csv.field_size_limit()] if delimiter else " ".join(line[: csv.field_size_limit()].split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter or " "))]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that a trailing delimiter leaves."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
