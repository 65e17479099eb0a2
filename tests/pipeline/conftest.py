import shutil

import pytest

from jointseg import Segmenter
from jointseg.cli import run
from jointseg.datasets.synthetic import SyntheticStreets
from tests.pipeline.folders import QUICK, write_dataset


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    """Six small synthetic frames as a user's folder, with pixel and point labels, in three folds."""
    return write_dataset(
        SyntheticStreets(frames=6, size=(96, 256), azimuth_steps=360), tmp_path_factory.mktemp("streets")
    )


@pytest.fixture
def own_streets(streets, tmp_path):
    """A copy that a test may spoil."""
    return shutil.copytree(streets, tmp_path / "data")


@pytest.fixture(scope="session")
def runs(streets, tmp_path_factory):
    """The output folder of a short training, by preset."""
    folders = {preset: tmp_path_factory.mktemp(preset) for preset in ("paper", "fast")}
    for preset, out in folders.items():
        run("train", [f"--preset={preset}", f"--data.root={streets}", f"--out={out}", *QUICK, "--trainer.max_epochs=2"])
    return folders


@pytest.fixture(params=["paper", "fast"])
def segmenter(request, runs, device):
    return Segmenter.load(runs[request.param] / "model.safetensors", device)


@pytest.fixture
def fast(runs):
    return Segmenter.load(runs["fast"] / "model.safetensors", "cpu")
