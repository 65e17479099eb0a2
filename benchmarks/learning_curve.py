"""Cross-validate with only N of each fold's training frames, spread evenly over them.

python -m benchmarks.learning_curve N [FLAGS OF evaluate.py]
"""

import sys
from collections.abc import Sequence

from jointseg.cli.experiment import Experiment
from jointseg.evaluation.cross_validation import cross_validate
from jointseg.evaluation.summary import summarise
from jointseg.evaluation.table import print_scores
from jointseg.model import Trained


def main() -> None:
    count = int(sys.argv.pop(1))
    experiment = Experiment("evaluate", sys.argv[1:])
    classes = experiment.data.open()

    def train(fold: int, positions: Sequence[int]) -> Trained:
        chosen = {positions[(2 * index + 1) * len(positions) // (2 * count)] for index in range(count)}
        return experiment.fit(sorted(chosen), f"fold_{fold}", None).trained

    with experiment.launched() as device:
        experiment.extract(classes, device)
        print_scores(summarise(cross_validate(experiment.data, train), classes.names))


if __name__ == "__main__":
    main()
