"""TRW-S at its defaults against alpha-expansion (gco-wrapper), in energy and time.

python -m benchmarks.crf_expansion [--problems FILE.npz]
"""

import argparse
from functools import partial

import gco
import numpy as np

from benchmarks.crf_problems import add_problems_argument, median_seconds, read_or_make
from jointseg.crf import trws


def potts_energy(unary: np.ndarray, edges: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> float:
    return unary[np.arange(len(labels)), labels].sum() + weights[labels[edges[0]] != labels[edges[1]]].sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_problems_argument(parser)
    rows = []
    for problem in read_or_make(parser.parse_args().problems, 20):
        unary, edges, weights = problem[0].double().numpy(), problem[1].numpy(), problem[2].double().numpy()
        pairs = np.ascontiguousarray(np.sort(edges.T, axis=1), np.int32)
        expansion = partial(gco.cut_general_graph, pairs, weights, unary, 1 - np.eye(unary.shape[1]))
        ours, result = partial(trws, *problem), trws(*problem)
        energies = [potts_energy(unary, edges, weights, labels) for labels in (result.labels.numpy(), expansion())]
        seconds = [median_seconds(solver, repeats=3) for solver in (ours, expansion)]
        rows.append([*energies, *seconds, float(result.lower_bound), int(result.iterations)])

    energy, peer_energy, time, peer_time, bound, iterations = np.mean(rows, axis=0)
    print(f"means over {len(rows)} graphs, solved one at a time")
    print(f"alpha-expansion  energy {peer_energy:.2f}  {1e3 * peer_time:.1f} ms")
    print(f"TRW-S            energy {energy:.2f}  {1e3 * time:.1f} ms  bound {bound:.2f}  {iterations:.1f} iterations")
    print(f"energy {energy / peer_energy - 1:+.3%}, in {time / peer_time:.2f} of the time")


if __name__ == "__main__":
    main()
