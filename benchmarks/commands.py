"""Wall time and peak memory of the commands, as users run them.

python -m benchmarks.commands DIR [--preset NAME] [--stock]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from time import perf_counter


def run(title: str, *arguments: str, **environment: str) -> None:
    start = perf_counter()
    command = [sys.executable, "-m", "jointseg", *arguments]
    child = subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    print(f"{title:34}{perf_counter() - start:7.1f} s{usage.ru_maxrss / 1e6:7.2f} GB", flush=True)


def time_stock(root: str) -> None:
    # Imported late, because a child process inherits its parent's peak memory.
    from benchmarks import stock
    from jointseg import open_dataset

    dataset, start = open_dataset(root), perf_counter()
    graphs, targets = [], []
    for frame in dataset:
        graphs.append(stock.extract(frame))
        targets.append(stock.majority_labels(graphs[-1], frame, dataset.classes))
    stock.fit(graphs, targets, len(dataset.classes))
    print(f"{'stock: features and one fit':34}{perf_counter() - start:7.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--stock", action="store_true", help="also time the stock pipeline's training")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, weights = (
            [f"--data.root={options.root}", f"--out={folder}/out"],
            f"--weights={folder}/out/model.safetensors",
        )
        fitting = [*data, f"--preset={options.preset}"]
        run("--help", "--help")
        run("train --help", "train", "--help")
        run("train, cold cache", "train", *fitting, f"--data.cache={folder}/first")
        run("train, warm cache", "train", *fitting, f"--data.cache={folder}/first")
        run("evaluate, cold cache", "evaluate", *fitting, f"--data.cache={folder}/second")
        run("predict", "predict", weights, *data)
        run("predict, no compiled kernels", "predict", weights, *data, NUMBA_CACHE_DIR=f"{folder}/kernels")
        run("check", "check", *data)
    if options.stock:
        time_stock(options.root)


if __name__ == "__main__":
    main()
