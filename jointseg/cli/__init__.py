"""The `jointseg` command. Each subcommand imports only what it needs."""

import gc
import sys
from importlib import import_module

from jointseg.errors import InputError

COMMANDS = {
    "train": "train on every labelled frame, and write OUT/model.safetensors",
    "evaluate": "cross-validate the four variants, or score a model with --weights",
    "predict": "label images and scans",
    "check": "list a dataset's problems before training",
}
USAGE = "usage: jointseg COMMAND [--help] ...\n\n" + "\n".join(f"  {name:10}{job}" for name, job in COMMANDS.items())


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command in ("-h", "--help"):
        print(USAGE)
    elif command in COMMANDS:
        run(command, arguments)
    else:
        sys.exit(USAGE)


def run(command: str, arguments: list[str] | None = None) -> None:
    """Run a subcommand, by default with the program's own arguments. Bad input ends it with one message."""
    # Torch and Lightning make a million lasting objects as they load, which the collector would visit again and again.
    gc.set_threshold(50_000)
    try:
        import_module(f"jointseg.cli.{command}").main(sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:  # a full disk, or an output that cannot be written
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
