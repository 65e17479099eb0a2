import numpy as np
import pytest
import torch

from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.extraction import Extractor
from jointseg.pooling import WeightedMean, pool, pooling_backend
from jointseg.settings import FeatureSettings


@pytest.fixture(params=["torch", "torch_scatter"])
def backend(request):
    pytest.importorskip(request.param)
    with pooling_backend(request.param):
        yield


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("rows", [0, 1, 200])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_pooling_equals_numpy_with_zero_for_empty_segments(backend, device, reduce, rows, dtype):
    rng = np.random.default_rng(rows)
    values, segments = rng.normal(size=(rows, 3)), rng.integers(0, 20, rows) * 2
    expected = [getattr(np, reduce)(values[segments == each], 0) if each in segments else [0] * 3 for each in range(43)]
    found = pool(torch.tensor(values, device=device), torch.tensor(segments, dtype=dtype, device=device), 43, reduce)
    np.testing.assert_allclose(found.cpu(), expected)


def test_pooling_passes_gradcheck(backend):
    values = torch.randn(9, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: pool(each, torch.arange(9) % 4, 5), values)


def test_a_weighted_mean_equals_a_dense_product(backend, device):
    generator = torch.Generator().manual_seed(0)
    segments, rows = torch.randint(8, (2, 50), generator=generator)
    weights, table = torch.rand(50, generator=generator), torch.randn(8, 3, generator=generator)
    dense = torch.zeros(10, 8).index_put((segments, rows), weights, accumulate=True)
    found = WeightedMean(segments.to(device), rows.to(device), weights.to(device), 10)(table.to(device))
    torch.testing.assert_close(found.cpu(), (dense @ table / dense.sum(1, keepdim=True)).nan_to_num())


def test_a_whole_graph_is_the_same_through_torch_scatter(device):
    pytest.importorskip("torch_scatter")
    extract = Extractor(FeatureSettings(context=True), device)
    frame = SyntheticStreets(frames=1, size=(64, 160))[0]
    features = []
    for name in ("torch", "torch_scatter"):
        with pooling_backend(name):
            features.append(extract([frame])[0][0].nodes["regions"].features)
    torch.testing.assert_close(*features, atol=1e-3, rtol=1e-3)
