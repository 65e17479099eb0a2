"""The findings, in the terminal and as a page."""

from pathlib import Path

import jinja2
import torch
from torch import Tensor

from jointseg.checking.findings import Findings
from jointseg.checking.frames import FrameFindings
from jointseg.io.atomic import atomic_path

Table = list[list[str]]  # the header first
FRAMES_PRINTED = 100


def print_findings(findings: Findings, page: Path) -> None:
    """Problems come last, where they stay on the screen."""
    _print_table(_class_table(findings))
    _print_table(_frame_table(findings)[: FRAMES_PRINTED + 1])
    if len(findings.frames) > FRAMES_PRINTED:
        print(f"The page lists the other {len(findings.frames) - FRAMES_PRINTED:,} frames.\n")
    for warning in findings.warnings:
        print(f"warning: {warning}")
    for error in findings.errors:
        print(f"error: {error}")
    print(f"{_summary(findings)}. See {page}")


def write_page(path: Path, findings: Findings) -> None:
    loader = jinja2.PackageLoader("jointseg.checking")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.get_template("check.html").render(
        findings=findings,
        summary=_summary(findings),
        class_table=_class_table(findings),
        frame_table=_frame_table(findings),
        colours=findings.classes.colours.tolist() if findings.classes else [],
    )
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _summary(findings: Findings) -> str:
    counts = {"frame": len(findings.frames), "error": len(findings.errors), "warning": len(findings.warnings)}
    return ", ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())


def _class_table(findings: Findings) -> Table:
    if not (classes := findings.classes):
        return []
    columns = {"class": [*classes.names, "(void)"], "id": [str(number) for number in classes.ids.tolist()]}
    for kind in ("pixel", "point"):
        if found := [counts for frame in findings.frames if (counts := getattr(frame, f"{kind}_counts")) is not None]:
            counts = torch.stack(found)  # (frames, K + 1)
            totals = counts.sum(0).tolist()
            columns[f"{kind}s"] = [f"{total:,}" for total in totals]
            columns[f"% of {kind}s"] = [f"{100 * total / max(1, sum(totals)):.2f}" for total in totals]
            columns[f"{'masks' if kind == 'pixel' else 'scans'} with it"] = [*map(str, (counts > 0).sum(0).tolist())]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _frame_table(findings: Findings) -> Table:
    rows = [_frame_row(frame, findings.folds.get(frame.name)) for frame in findings.frames]
    header = [column for column in (rows[0] if rows else ()) if any(row[column] is not None for row in rows)]
    return [header, *([_cell(row[column]) for column in header] for row in rows)] if rows else []


def _frame_row(frame: FrameFindings, fold: int | None) -> dict[str, str | int | None]:
    def labelled(counts: Tensor | None) -> int | None:
        return None if counts is None else int(counts[:-1].sum())

    counted = [counts[:-1] for counts in (frame.pixel_counts, frame.point_counts) if counts is not None]
    return {
        "frame": frame.name,
        "size": f"{frame.size[1]}x{frame.size[0]}" if frame.size else None,
        "fold": fold,
        "points": frame.rows,
        "valid": frame.valid,
        "in image": frame.in_image,
        "intensity": f"{frame.intensity:.3g}" if frame.intensity else None,
        "labelled pixels": labelled(frame.pixel_counts),
        "labelled points": labelled(frame.point_counts),
        "classes": int(torch.stack(counted).any(0).sum()) if counted else None,
        "errors": len(set(frame.errors)) or None,
    }


def _cell(value: str | int | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else value


def _print_table(table: Table) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        print(
            name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)), sep="  "
        )
    if table:
        print()
