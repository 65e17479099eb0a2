"""Small tables, as editors and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from jointseg.errors import InputError
from jointseg.io.text import read_text

SEPARATORS = ",;\t| "
COMMENT = r"#(?![0-9a-fA-F]{6}$).*"  # but not a colour


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> dict[int, dict[str, str]] | None:
    """The rows under the header by line number, each by lower-case column name; None if there is no header.

    The header is the first line that `is_header` accepts, and it decides the separator. Titles above it, comments,
    blank rows and repeats of the header are skipped.
    """
    lines = read_text(path).splitlines(keepends=True)
    try:
        for start, line in enumerate(lines):
            for separator in SEPARATORS:
                header = [cell.lower().lstrip("# ") for _, cells in _split([line], separator) for cell in cells]
                if is_header(header):
                    return _rows(path, lines, start + 1, separator, header)
    except csv.Error as error:
        raise InputError(f"{path}: this is not a table ({error}); save it as CSV") from None
    return None


def _split(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line, counted from 1, and its cells with their white space made plain."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [" ".join(cell.split()) for cell in cells]


def _rows(path: Path, lines: list[str], start: int, separator: str, header: list[str]) -> dict[int, dict[str, str]]:
    rows = {}
    for number, cells in _split(lines[start:], separator):
        if not any(cells) or re.fullmatch(COMMENT, cells[0]) or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {start + number}: there are more cells than the header's {len(header)}; "
                f"put quotes around any value that contains {separator!r}"
            )
        rows[start + number] = dict(zip(header, cells + [""] * len(header), strict=False))
    return rows
