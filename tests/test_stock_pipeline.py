import numpy as np
import pytest

from jointseg.datasets.synthetic import CLASSES, SyntheticStreets

pytest.importorskip("gco", reason="needs the benchmarks extra")
from benchmarks import stock


def test_the_stock_pipeline_learns_and_without_smoothing_follows_its_classifier():
    frames = SyntheticStreets(3, size=(96, 256))[:]
    graphs = [stock.extract(frame) for frame in frames]
    targets = [stock.majority_labels(graph, frame, CLASSES) for graph, frame in zip(graphs, frames, strict=True)]
    model = stock.fit(graphs, targets, len(CLASSES))
    assert (stock.label(model, graphs[0]) == targets[0]).mean() > 0.8
    assert np.mean(stock.label(model, graphs[0], smoothness=0) == model.predict(graphs[0].features)) > 0.98
