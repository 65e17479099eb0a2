"""Lists of classes: written in dataset.yaml, or as CVAT's labelmap.txt, a CSV table, YAML or one name a line."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jointseg.classes import MAX_ID, Colour
from jointseg.errors import InputError
from jointseg.io.tables import read_table
from jointseg.io.text import read_text, read_yaml

LABELME_IGNORE = "__ignore__"
COLUMNS = {
    "name": ("name", "class", "label", "classname", "labelname", "category"),
    "id": ("id", "index", "value", "classid", "labelid"),
    "colour": ("colour", "color", "rgb", "hex"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}
TRIPLE = r"\d+[,;\s]+\d+[,;\s]+\d+"


@dataclass(frozen=True)
class Entry:
    """One row of a table. Several rows with one name are one class."""

    name: str
    id: int | None = None
    colour: Colour | None = None


def read_class_table(path: Path) -> list[Entry]:
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        table = read_yaml(path)
        if isinstance(table, dict):  # SemanticKITTI's and YOLO's files hold other things too
            table = next((table[key] for key in ("classes", "labels", "names") if key in table), table)
        return entries_from_yaml(table, str(path))
    rows = read_table(path, lambda header: "name" in (known := _known_columns(header)) and len(known) > 1)
    if rows is not None:
        return [_entry_from_fields(row, f"{path}, line {number}") for number, row in rows.items()]
    lines = {f"{path}, line {number}": line.strip() for number, line in enumerate(read_text(path).splitlines(), 1)}
    lines = {where: line for where, line in lines.items() if line.strip(",;") and not line.startswith("#")}
    entries = [_entry_from_line(line, where) for where, line in lines.items()]
    forms = [(entry.id is None, entry.colour is None) for entry in entries]
    for where, form in zip(lines, forms, strict=True):
        if form != forms[0]:
            raise InputError(f"{where}: it has another form than the first line; write every class in the same way")
    return [entry for entry in entries if entry.name != LABELME_IGNORE]


def entries_from_yaml(table: Any, where: str) -> list[Entry]:
    """From a list of names or of {id, name, colour}; or from a mapping of id: name, name: id or name: colour."""
    if isinstance(table, list):
        return [_entry_from_fields(item if isinstance(item, dict) else {"name": item}, where) for item in table]
    if not isinstance(table, dict):
        raise InputError(f"{where}: these are not classes; write them as {{0: road, 1: car}}")
    entries = []
    for key, value in table.items():
        given = "id" if re.fullmatch(r"-?\d+", str(key)) else "name"
        other = "name" if given == "id" else "id" if isinstance(value, int) else "colour"
        if value is None:
            raise InputError(f"{where}: class {key} has no value; write `0: road`, or a colour in quotes: '#804080'")
        entries.append(
            _entry_from_fields({given: key, **(value if isinstance(value, dict) else {other: value})}, where)
        )
    return entries


def parse_colour(value: Any, where: str) -> Colour:
    """From [r, g, b], 'r,g,b' or '#rrggbb'."""
    text = str(value).strip("[]() ")
    if re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        red, green, blue = bytes.fromhex(text.lstrip("#"))
        return red, green, blue
    if re.fullmatch(TRIPLE, text):
        red, green, blue = map(int, re.findall(r"\d+", text))
        if max(red, green, blue) <= 255:
            return red, green, blue
    raise InputError(f"{where}: {value!r} is not a colour; write three whole numbers from 0 to 255, or '#rrggbb'")


def _known_columns(header: list[str]) -> dict[str, str]:
    """The header's own name for each of COLUMNS that it has."""
    plain = {re.sub(r"[\s_-]", "", cell.lower()): cell for cell in header}
    found = {column: [plain[name] for name in names if name in plain] for column, names in COLUMNS.items()}
    return {column: cells[0] for column, cells in found.items() if cells}


def _entry_from_fields(given: dict, where: str) -> Entry:
    given = {str(key): value for key, value in given.items()}
    fields = {column: given[key] for column, key in _known_columns(list(given)).items()}
    if all(channel in fields for channel in "rgb"):
        fields["colour"] = " ".join(str(fields[channel]).removesuffix(".0") for channel in "rgb").strip()
    name, number, colour = fields.get("name"), fields.get("id"), fields.get("colour")
    if not isinstance(name, str | int) or isinstance(name, bool) or not str(name).strip():
        raise InputError(f"{where}: the class {given} has no name; give it one, in quotes if it is yes, no, on or off")
    return Entry(
        " ".join(str(name).split()),
        None if number is None else _parse_id(number, where),
        None if colour in (None, "") else parse_colour(colour, where),
    )


def _parse_id(value: Any, where: str) -> int:
    text = str(value).removesuffix(".0")
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) > MAX_ID:
        raise InputError(f"{where}: the id {value!r} is not a whole number from 0 to {MAX_ID}; renumber that class")
    return int(text)


def _entry_from_line(line: str, where: str) -> Entry:
    forms = (
        rf"(?P<name>[^:]+):\s*(?P<colour>{TRIPLE})\s*(:.*)?",  # CVAT: name:r,g,b:parts:actions
        rf"(?P<colour>{TRIPLE})[,;\s]+(?P<name>[^\d,;\t][^,;\t]*)",  # CamVid: r g b name
        r"(?P<id>\d+)[:,;\s]+(?P<name>[^\d:,;\t][^:,;\t]*)",
        rf"(?!\d+\b)(?!.*{TRIPLE})(?P<name>[^:,;\t]+)",
    )
    for form in forms:
        if match := re.fullmatch(form, line):
            return _entry_from_fields(match.groupdict(), where)
    raise InputError(
        f"{where}: cannot tell what {line!r} means; begin a table with a header such as id,name,r,g,b, "
        "or write `name:r,g,b::` as CVAT does, or one name a line"
    )
