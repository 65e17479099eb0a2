import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def data():
    """The folder of real data: kitti2015, semantickitti and samples."""
    if not os.environ.get("JOINTSEG_DATA"):
        pytest.skip("needs real data: set JOINTSEG_DATA")
    return Path(os.environ["JOINTSEG_DATA"]).resolve()


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the user's feature cache out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
