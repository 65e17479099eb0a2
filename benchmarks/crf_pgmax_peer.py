"""PGMax's side of benchmarks.crf_pgmax. Runs in PGMax's environment: python THIS PROBLEM.npz RESULT.npz"""

import sys
import time

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup


def main(problem_path: str, result_path: str) -> None:
    problem = np.load(problem_path)
    unary = problem["unary"]
    variables = vgroup.NDVarArray(num_states=unary.shape[1], shape=(len(unary),))
    graph = fgraph.FactorGraph(variable_groups=variables)
    pairs = [[variables[first], variables[second]] for first, second in problem["edges"].T.tolist()]
    costs = problem["weights"][:, None, None] * problem["compatibility"]
    graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=-costs))
    solver = infer.build_inferer(graph.bp_state, backend="bp")

    ten_iterations = jax.jit(lambda state: solver.run(state, num_iters=10, damping=0.0, temperature=1.0))
    state = solver.init(evidence_updates={variables: -unary})
    seconds = []
    for _ in range(int(problem["iterations"]) // 10):
        start = time.perf_counter()
        state = jax.block_until_ready(ten_iterations(state))
        seconds.append(time.perf_counter() - start)
    marginals = infer.get_marginals(solver.get_beliefs(state))[variables]
    np.savez(result_path, seconds=np.median(seconds[1:]), marginals=marginals)  # The first run compiles.


if __name__ == "__main__":
    main(*sys.argv[1:])
