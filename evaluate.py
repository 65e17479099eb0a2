"""The same as `jointseg evaluate`. See --help."""

from jointseg.cli import run

if __name__ == "__main__":
    run("evaluate")
