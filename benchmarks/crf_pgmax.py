"""Ten sum-product iterations on one frame's graph against PGMax's compiled run, and both marginals at convergence.

python -m benchmarks.crf_pgmax PGMAX_PYTHON [--problems FILE.npz] [--full-matrix]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.crf_problems import add_problems_argument, median_seconds, read_or_make
from jointseg.crf import belief_propagation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of an environment that holds PGMax")
    parser.add_argument("--full-matrix", action="store_true", help="an asymmetric compatibility in place of Potts")
    add_problems_argument(parser)
    arguments = parser.parse_args()
    unary, edges, weights = read_or_make(arguments.problems, 1)[0]
    table = 1 - torch.eye(unary.shape[1])
    if arguments.full_matrix:
        table *= 0.5 + torch.rand(table.shape, generator=torch.Generator().manual_seed(0))
    options = {"compatibility": table} if arguments.full_matrix else {}

    converged = belief_propagation(unary, edges, weights, iterations=500, tolerance=1e-4, **options)
    ours = median_seconds(lambda: belief_propagation(unary, edges, weights, iterations=10, **options), repeats=21)
    with tempfile.TemporaryDirectory() as folder:
        problem, result = Path(folder, "problem.npz"), Path(folder, "result.npz")
        arrays = {"unary": unary, "edges": edges, "weights": weights, "compatibility": table}
        iterations = max(int(converged.iterations) + 9, 40)
        np.savez(problem, iterations=iterations, **{name: tensor.numpy() for name, tensor in arrays.items()})
        subprocess.run([arguments.python, Path(__file__).with_name("crf_pgmax_peer.py"), problem, result], check=True)
        peer = dict(np.load(result))

    difference = np.abs(peer["marginals"] - converged.log_marginals.exp().numpy()).max()
    print(f"{len(unary)} nodes, {len(weights)} edges, {len(table)} labels")
    print(f"jointseg {1e3 * ours:.1f} ms, PGMax {1e3 * peer['seconds']:.0f} ms: {peer['seconds'] / ours:.1f} times")
    print(f"after {converged.iterations} iterations (residual {converged.residual:.0e}), ", end="")
    print(f"marginals differ by at most {difference:.1e}")


if __name__ == "__main__":
    main()
