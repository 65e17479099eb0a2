"""Train on N different synthetic streets of KITTI's size, and print the time and the peak memory.

python -m benchmarks.many_frames N [TRAINING FLAGS]
"""

import resource
import sys
import tempfile
from time import perf_counter
from unittest.mock import patch

from jointseg.cli import run
from jointseg.datasets.synthetic import SyntheticStreets


def main() -> None:
    count, start = int(sys.argv.pop(1)), perf_counter()
    streets = SyntheticStreets(count, size=(375, 1242), beams=64, azimuth_steps=900)
    with tempfile.TemporaryDirectory() as folder, patch("jointseg.training.data.open_dataset", return_value=streets):
        run("train", [f"--out={folder}", f"--data.cache={folder}/cache", *sys.argv[1:]])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{count} frames: {perf_counter() - start:.0f} s, {peak:.2f} GB")


if __name__ == "__main__":
    main()
