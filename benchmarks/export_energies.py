"""Write the `paper` preset's test-fold energies, at its chosen smoothness, for the CRF benchmarks' --problems.

python -m benchmarks.export_energies --data.root DIR --out OUT      # writes OUT/energies.npz
"""

import sys

import numpy as np
import torch

from jointseg.cli.experiment import Experiment
from jointseg.evaluation.cross_validation import cross_validate


def main() -> None:
    experiment = Experiment("evaluate", ["--preset=paper", *sys.argv[1:]])
    data, arrays = experiment.data, {}
    experiment.extract(data.open(), torch.device("cpu"))
    outcomes = cross_validate(data, lambda fold, positions: experiment.fit(positions, f"fold_{fold}", None).trained)
    for number, outcome in enumerate(outcomes):
        model, graph = outcome.trained.models["2d+3d"], data.cache.graph(outcome.entry.graph_key)
        edges, weights, _ = model.pairwise(graph)
        unary = -model(graph, use_graph=False).detach()
        arrays |= {f"unary_{number}": unary, f"edges_{number}": edges, f"weights_{number}": weights}
    np.savez(experiment.out / "energies.npz", **arrays)


if __name__ == "__main__":
    main()
