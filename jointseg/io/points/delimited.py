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
_COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # a spreadsheet's #N/A or #REF! is a damaged row
_MAX_PREAMBLE = 100


def read_delimited(path: Path, columns: Columns) -> Fields:
    text = read_text(path)
    check_count(text.count("\n") - _MAX_PREAMBLE)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"')]
    first, delimiter = _first_point(lines)
    header, header_end = _header(lines[:first], delimiter)
    # Rows above the first whole point may be points with missing or damaged values, and must not be passed over.
    early = [row for row in lines[header_end:first] if _is_row(row[1], delimiter, under_header=header_end > 0)]
    body = [row for row in early + lines[first:] if not _COMMENT.match(row[1])]

    cells = _split(lines[first][1], delimiter)
    width = len(_trimmed(cells))
    names: Sequence[str] = header
    if not header or not isinstance(columns, int | None):
        names = names_for(width, columns)
    elif not width <= len(header) <= len(cells):
        raise InputError(
            f"its header has {len(header)} columns and line {lines[first][0]} has {width}; make them agree"
        )
    return parse_rows(_as_plain_numbers(body, delimiter), len(cells), locate(names), delimiter)


def _as_plain_numbers(body: list[tuple[int, str]], delimiter: str | None) -> list[tuple[int, str]]:
    """With `nan` in empty cells, and points for decimal commas. Beside points, a comma is ambiguous and stays."""
    numbers, lines = zip(*body, strict=True)
    text = "\n".join(lines)
    if delimiter != "," and "." not in text:
        text = text.replace(",", ".")
    if delimiter:
        text = re.sub(rf"([{delimiter}\n]) *(?=[{delimiter}\n])", r"\1nan", f"\n{text}\n")[1:-1]
    return list(zip(numbers, text.split("\n"), strict=True))


def _is_row(line: str, delimiter: str | None, under_header: bool) -> bool:
    """Whether a line is data, and not a title, a row of units or the lone count that .pts files start with."""
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in _split(line, delimiter) if cell]
    return any(numeric if under_header else numeric[:1]) and not line.strip().isdecimal()


def _first_point(lines: list[tuple[int, str]]) -> tuple[int, str | None]:
    """The index of the first line that holds three numbers, and the delimiter that parts them."""
    for index, (_, line) in enumerate(lines[:_MAX_PREAMBLE]):
        if _COMMENT.match(line):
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
        if len(names) >= 3 and not _COMMENT.match(line) and not any(map(_NUMBER.fullmatch, names)):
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
