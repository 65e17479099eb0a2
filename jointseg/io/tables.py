"""Small tables, as editors and spreadsheets save them."""

import csv
from collections.abc import Callable
from pathlib import Path

from jointseg.errors import InputError
from jointseg.io.text import read_text

SEPARATORS = ",;\t| "


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> dict[int, dict[str, str]] | None:
    """The rows under the header by line number, each by lower-case column name; None if there is no header.

    The header is the first line that `is_header` accepts, and it decides the separator. Titles above it, comments,
    blank rows and repeats of the header are skipped.
    """
    lines = read_text(path).splitlines()
    for start, line in enumerate(lines):
        for separator in SEPARATORS:
            header = [cell.lower().lstrip("# ") for cell in _split(path, line, separator)]
            if is_header(header):
                return _rows(path, lines, start + 1, separator, header)
    return None


def _split(path: Path, line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(f"{path}: this is not a table ({error}); save it as CSV") from None


def _rows(path: Path, lines: list[str], start: int, separator: str, header: list[str]) -> dict[int, dict[str, str]]:
    rows = {}
    for number, line in enumerate(lines[start:], start + 1):
        cells = _split(path, line, separator)
        is_comment = line.lstrip().startswith("#") and not header[0].startswith("colo")  # or else "#ff0000"
        if not any(cells) or is_comment or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {number}: there are more cells than the header's {len(header)}; "
                f"put quotes around any value that contains {separator!r}"
            )
        rows[number] = dict(zip(header, cells + [""] * len(header), strict=False))
    return rows
