import pytest
import torch

from jointseg.graph import Graph, Part
from jointseg.model import Model, Shape
from jointseg.model.whitening import Whitening
from jointseg.settings import CRFSettings, Settings, UnarySettings
from jointseg.training.tuning import matching_sharpness


def test_whitening_decorrelates_and_ignores_what_never_varied():
    torch.manual_seed(0)
    features = torch.cat([torch.randn(5000, 3) @ torch.randn(3, 3) * 7 + 40, torch.full((5000, 1), 0.3)], 1)
    whitening = Whitening(4)
    whitening.fit(features, 1e-6)
    torch.testing.assert_close(whitening(features)[:, :3].T.cov(), torch.eye(3), atol=0.01, rtol=0)
    torch.testing.assert_close(whitening(features + torch.tensor([0, 0, 0, 5])), whitening(features))
    layer = torch.nn.Linear(4, 2)
    found = torch.nn.functional.linear(features, *whitening.folded_into(layer.weight, layer.bias))
    torch.testing.assert_close(found, layer(whitening(features)), atol=1e-3, rtol=0)


def test_whitening_only_scales_the_columns_of_a_backbone():
    torch.manual_seed(0)
    features = torch.randn(5000, 5) @ torch.randn(5, 5) * 7 + 40
    whitening, layer = Whitening(2, 3), torch.nn.Linear(5, 2)
    whitening.fit(features, 1e-6)
    torch.testing.assert_close(whitening(features)[:, 2:].T.cov(), features[:, 2:].T.corrcoef(), atol=0.01, rtol=0)
    found = torch.nn.functional.linear(features, *whitening.folded_into(layer.weight, layer.bias))
    torch.testing.assert_close(found, layer(whitening(features)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("inference", ["mean_field", "sum_product"])
def test_the_whole_model_passes_gradcheck(inference):
    torch.manual_seed(0)
    edges = Part(torch.tensor([[0, 1, 2, 0], [1, 2, 3, 2]]), torch.randn(4, 2).double())
    graph = Graph({"regions": Part(torch.arange(4), torch.randn(4, 3).double())}, {"regions": edges}, [0, 4], (3, 2))
    settings = Settings(unary=UnarySettings(hidden=2), crf=CRFSettings("learned", inference, iterations=3))
    model = Model(settings, Shape.of(graph, 3)).double()
    for part in model.modules():
        if isinstance(part, Whitening):
            part.matrix.normal_()
    names, parameters = zip(*model.named_parameters(), strict=True)

    def marginals(*values):
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)), (graph,))

    assert torch.autograd.gradcheck(marginals, parameters)


@pytest.mark.parametrize("exaggeration", [0.5, 1.0, 6.0])
def test_calibration_undoes_a_known_exaggeration(exaggeration):
    logits = 2 * torch.randn(2000, 5, generator=torch.Generator().manual_seed(0))
    found = matching_sharpness((logits * exaggeration).log_softmax(1), logits.softmax(1))
    assert found == pytest.approx(1 / exaggeration, rel=0.02)
