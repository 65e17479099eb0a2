"""The scores as a table in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from jointseg.evaluation.report import KIND_TITLES, VARIANTS


def print_scores(variants: Mapping[str, Mapping[str, Any]]) -> None:
    """In percent, with the standard deviation over folds where there are several."""
    for kind, title in KIND_TITLES.items():
        table = Table(title, "Accuracy", "Mean IoU", "With void", "Calib. error", box=box.SIMPLE_HEAD)
        for name, kinds in variants.items():
            if found := kinds.get(kind):
                cells = [
                    _percent(found, key) for key in ("accuracy", "mean_iou", "accuracy_with_void", "calibration_error")
                ]
                table.add_row(VARIANTS[name][0], *cells)
        if table.rows:
            Console().print(table)


def _percent(found: Mapping[str, Any], key: str) -> str:
    deviation = found.get(f"{key}_std")
    return f"{100 * found[key]:.1f}" + ("" if deviation is None else f" +- {100 * deviation:.1f}")
