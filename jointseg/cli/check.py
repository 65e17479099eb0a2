"""`jointseg check`."""

import sys
from argparse import ArgumentParser

from jointseg.cli import COMMANDS


def main(arguments: list[str]) -> None:
    parser = ArgumentParser("jointseg check", description=COMMANDS["check"])
    parser.add_argument("--data.root", dest="root", required=True, help="the dataset's folder")
    parser.add_argument("--out", default="runs/check", help="where check.html goes (default: %(default)s)")
    options = parser.parse_args(arguments)

    from jointseg.checking import check_dataset

    if check_dataset(options.root, options.out):
        sys.exit(1)
