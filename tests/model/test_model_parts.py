import pytest
import torch
from torch.nn.functional import linear

from jointseg.graph import Graph, Part
from jointseg.model import Model, Shape
from jointseg.model.unary import Unary
from jointseg.model.whitening import Whitening
from jointseg.patches import NodeFeatures, Taps
from jointseg.settings import CRFSettings, Settings, UnarySettings
from jointseg.training.tuning import matching_sharpness


def whitened(whitening, features):
    width = features.shape[1]
    return linear(features, *whitening.folded_into(torch.eye(width), torch.zeros(width)))


def test_whitening_decorrelates_and_ignores_what_never_varied():
    torch.manual_seed(0)
    features = torch.cat([torch.randn(5000, 3) @ torch.randn(3, 3) * 7 + 40, torch.full((5000, 1), 0.3)], 1)
    whitening = Whitening(4)
    whitening.fit(features, 1e-6)
    found = whitened(whitening, features)
    torch.testing.assert_close(found[:, :3].T @ found[:, :3] / 5000, torch.eye(3), atol=0.01, rtol=0)
    torch.testing.assert_close(whitened(whitening, features + torch.tensor([0, 0, 0, 5])), found)


def test_whitening_damps_a_backbones_strongest_axes_and_leaves_the_rest(monkeypatch):
    monkeypatch.setattr("jointseg.model.whitening.DAMPED_AXES", 4)
    torch.manual_seed(0)
    patches = (torch.randn(5000, 10) * torch.tensor([90, 60, 30, 9, 1, 1, 1, 1, 1, 1])) @ torch.randn(10, 10) + 40
    features, whitening = torch.cat([torch.randn(5000, 2), patches], 1), Whitening(2, 10)
    whitening.fit(features, 1e-6)
    before = torch.linalg.eigvalsh(patches.T.corrcoef())
    after = torch.linalg.eigvalsh(whitened(whitening, features)[:, 2:].T.cov())
    torch.testing.assert_close(after, before.clamp(max=before[-4]), atol=1e-4, rtol=0.02)


def test_a_unary_gives_the_same_in_training_and_in_prediction():
    torch.manual_seed(0)
    rows, unary = torch.randn(300, 5) * 3 + 2, Unary(2, 3, hidden=4, labels=6)
    unary.whitening.fit(rows, 0.5)
    taps = Taps(torch.arange(300)[:, None].expand(-1, 4), torch.full((300, 4), 0.25))
    torch.testing.assert_close(
        unary(NodeFeatures(rows[:, :2], taps, rows[:, 2:])), unary.of_rows(rows), atol=0.01, rtol=0
    )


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
