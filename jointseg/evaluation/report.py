"""report.html: an evaluation's figures and examples in one file, with no scripts and nothing to fetch."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import yaml
from torch import Tensor

from jointseg.classes import VOID_COLOUR, Classes
from jointseg.io.atomic import atomic_path
from jointseg.scoring.drawing import data_uri

KIND_TITLES = {"pixels": "Pixels", "points": "Points in view", "points_out_of_view": "Points out of view"}
# The hue says what a variant sees, and the darker shade that it has the graph. Both hues suit colour-blind readers.
VARIANTS = {
    "2d": ("2D", "#f2b880"),
    "2d+graph": ("2D + graph", "#c8620f"),
    "2d+3d": ("2D + 3D", "#8fbfe3"),
    "2d+3d+graph": ("2D + 3D + graph", "#15609c"),
    "model": ("Model", "#15609c"),
}


@dataclass(frozen=True)
class Example:
    name: str
    caption: str
    panels: dict[str, Tensor]  # title -> (3, H, W) uint8


@dataclass(frozen=True)
class Series:
    """One variant's scores on one kind of thing."""

    title: str
    colour: str
    scores: Mapping[str, Any]


def write_report(path: Path, metrics: Mapping[str, Any], examples: Sequence[Example], classes: Classes) -> None:
    """Write the report on `metrics`, the content of metrics.json."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jointseg.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": _percent,
        "pick": operator.getitem,
        "thousands": "{:,}".format,
        "data_uri": data_uri,
    }
    environment.globals |= {"fold_axis": _fold_axis}
    variants = [(*VARIANTS[name], results) for name, results in metrics["variants"].items()]
    kinds = {
        heading: [Series(title, colour, results[kind]) for title, colour, results in variants if kind in results]
        for kind, heading in KIND_TITLES.items()
    }
    page = environment.get_template("report.html").render(
        metrics=metrics,
        kinds={heading: series for heading, series in kinds.items() if series},
        smoothness={title: results["smoothness"] for title, _, results in variants if results.get("smoothness")},
        colours={"void": VOID_COLOUR} | {member.name: member.colour for member in classes.members},
        examples=examples,
        settings=yaml.safe_dump(metrics["settings"], sort_keys=False, allow_unicode=True),
    )
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _percent(fraction: float | None, digits: int = 1) -> str:
    return "\N{EN DASH}" if fraction is None else f"{100 * fraction:.{digits}f}"


def _fold_axis(series: Sequence[Series], score: str) -> range:
    """Ticks in percent, on round numbers, that enclose every fold's score and the overall one."""
    values = [100 * row[score] for each in series for row in (each.scores, *each.scores["folds"])]
    step = next(step for step in (1, 2, 5, 10, 20) if max(values) - min(values) <= 5 * step)
    low = min(math.floor(min(values) / step) * step, 100 - step)
    return range(low, max(math.ceil(max(values) / step) * step, low + step) + 1, step)
