"""What each value, colour and name in a label file means."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from jointseg.classes import MAX_ID, Class, Classes, Colour
from jointseg.errors import InputError
from jointseg.io.class_tables import LABELME_IGNORE, Entry

BACKGROUND_NAMES = ("background", "_background_", "__background__")
BLACK: Colour = (0, 0, 0)
Ignored = int | str | Colour


@dataclass(frozen=True)
class Legend:
    """Maps what label files hold to the dataset's ids. What is ignored maps to an id that is in no class."""

    classes: Classes
    by_value: dict[int, int]
    by_colour: dict[Colour, int]
    by_name: dict[str, int]  # case-folded
    shared_colours: frozenset[Colour] = frozenset()  # given to several classes, and so of no use in a mask
    unpainted: int | None = None  # the id of pixels that no shape covers, where the user has chosen
    masks_hold: str | None = None  # "ids" or "colours"; None where each mask is left to show which


def make_legend(
    entries: list[Entry],
    where: str,
    ignore: Sequence[Ignored] = (),
    background: str | None = None,
    masks_hold: str | None = None,
) -> Legend:
    """Join a class table, which came from `where`, with the user's choices. `background` is "class" or "ignore"."""
    if all(entry.id is None and entry.colour for entry in entries):
        masks_hold = masks_hold or "colours"  # the order of such a table need not be that of any mask's values
    ids, entries = _numbered(entries, where), list(entries)
    ignore = [item.casefold() if isinstance(item, str) else item for item in ignore]
    if background and not any(_is_background(entry) for entry in entries):
        black = None if any(entry.colour == BLACK for entry in entries) else BLACK
        if 0 not in ids or background == "class":
            entries.append(Entry("background", colour=black))
            ids.append(next(free for free in range(MAX_ID) if free not in ids))
        elif black:
            ignore.append(black)
    if background == "ignore":
        ignore += BACKGROUND_NAMES
    rows = {number: replace(entry, id=number) for number, entry in zip(ids, entries, strict=True)}
    kept = {number: entry for number, entry in rows.items() if not _is_ignored(entry, ignore)}
    if not kept:
        raise InputError(f"{where}: it leaves no class to learn; list the classes, as in {{0: road, 1: car}}")

    ignored_values = [item for item in ignore if isinstance(item, int)]
    candidates = chain(ignored_values, rows, range(255, MAX_ID + 1))
    void = next(number for number in candidates if number not in kept and 0 <= number <= MAX_ID)
    by_name = {LABELME_IGNORE: void} | {item: void for item in ignore if isinstance(item, str)}
    by_name |= {entry.name.casefold(): number for number, entry in [*rows.items(), *reversed(kept.items())]}
    by_colour = {item: void for item in ignore if isinstance(item, tuple)}
    by_colour |= {entry.colour: number for number, entry in reversed(rows.items()) if entry.colour}
    meanings = {(entry.colour, number in kept and entry.name.casefold()) for number, entry in rows.items()}
    claims = Counter(colour for colour, _ in meanings)
    unpainted = next((number for number, entry in rows.items() if _is_background(entry)), void if background else None)
    return Legend(
        classes=Classes(_merge(kept), void),
        by_value={value: value if 0 <= value <= MAX_ID else void for value in [*ignored_values, *rows]},
        by_colour={colour: number for colour, number in by_colour.items() if claims[colour] < 2},
        by_name=by_name,
        shared_colours=frozenset(colour for colour in by_colour if claims[colour] > 1),
        unpainted=unpainted,
        masks_hold=masks_hold,
    )


def _is_background(entry: Entry) -> bool:
    return entry.name.casefold() in BACKGROUND_NAMES


def _is_ignored(entry: Entry, ignore: Sequence[Ignored]) -> bool:
    return entry.id in ignore or entry.colour in ignore or entry.name.casefold() in ignore


def _numbered(entries: list[Entry], where: str) -> list[int]:
    """The id of each entry: its own, or else its position."""
    ids = [entry.id for entry in entries if entry.id is not None]
    if not ids:
        return list(range(len(entries)))
    if len(ids) < len(entries):
        raise InputError(f"{where}: some classes have an id and some have none; give every class an id")
    if repeated := [number for number, uses in Counter(ids).items() if uses > 1]:
        raise InputError(f"{where}: the id {repeated[0]} is listed twice; give each row an id of its own")
    return ids


def _merge(rows: dict[int, Entry]) -> tuple[Class, ...]:
    """One class for each name."""
    members: dict[str, Class] = {}
    for number, entry in rows.items():
        first = Class(entry.name, (), entry.colour or _spare_colour(len(members)))
        member = members.get(entry.name.casefold(), first)
        members[entry.name.casefold()] = replace(member, ids=(*member.ids, number))
    return tuple(members.values())


def _spare_colour(index: int) -> Colour:
    """Golden-ratio steps keep hues apart, however many classes there are."""
    shade = colorsys.hsv_to_rgb(index * 0.618034 % 1, (0.8, 0.55)[index % 2], (0.95, 0.8, 0.65)[index % 3])
    red, green, blue = (round(255 * channel) for channel in shade)
    return red, green, blue
