"""`jointseg check`: everything that is wrong with a dataset, before any training."""

from pathlib import Path

from jointseg.checking.findings import examine
from jointseg.checking.output import print_findings, write_page


def check_dataset(root: str | Path, out: str | Path) -> int:
    """Print the counts and every problem, write OUT/check.html, and return the number of errors."""
    findings, page = examine(Path(root)), Path(out) / "check.html"
    write_page(page, findings)
    print_findings(findings, page)
    return len(findings.errors)
