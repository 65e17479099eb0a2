"""Label street images and their laser scans by reasoning over both."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jointseg.datasets import open_dataset
    from jointseg.errors import InputError
    from jointseg.frame import Frame
    from jointseg.segmenter import Prediction, Segmenter

__all__ = ["Frame", "InputError", "Prediction", "Segmenter", "open_dataset"]

# Imported on first use, so that `jointseg --help` does not wait for torch.
_HOMES = {
    "Frame": "frame",
    "InputError": "errors",
    "Prediction": "segmenter",
    "Segmenter": "segmenter",
    "open_dataset": "datasets",
}
_PACKAGES = ("crf", "io", "superpixels")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"jointseg.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"jointseg.{name}")
    raise AttributeError(f"module 'jointseg' has no attribute {name!r}")
