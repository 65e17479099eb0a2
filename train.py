"""The same as `jointseg train`. See --help."""

from jointseg.cli import run

if __name__ == "__main__":
    run("train")
