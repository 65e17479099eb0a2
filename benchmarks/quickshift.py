"""Quickshift against scikit-image's, in speed and agreement: `python -m benchmarks.quickshift IMAGE_FOLDER`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from PIL import Image
from skimage.segmentation import quickshift as skimage_quickshift
from sklearn.metrics import adjusted_rand_score

from jointseg.superpixels import quickshift

RATIO, MAX_DIST = 0.5, 20


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the milliseconds that it took."""
    start = perf_counter()
    result = function(*arguments)
    return result, 1000 * (perf_counter() - start)


def compare(images: list[np.ndarray], kernel_size: float) -> str:
    """Both get the same (H, W, 3) floats in [0, 1], once each, and both convert them to Lab."""
    settings = RATIO, kernel_size, MAX_DIST
    tensors = [torch.from_numpy(image).permute(2, 0, 1) for image in images]
    quickshift(tensors[0], *settings)  # loads the kernels
    ours, our_times = zip(*(timed(quickshift, tensor, *settings) for tensor in tensors), strict=True)
    theirs, their_times = zip(*(timed(skimage_quickshift, image, *settings) for image in images), strict=True)
    scores = [adjusted_rand_score(one.ravel(), other.ravel()) for one, other in zip(ours, theirs, strict=True)]
    return (
        f"kernel_size {kernel_size:g}: {median(our_times):.1f} ms against {median(their_times):.0f} ms, "
        f"{median(their_times) / median(our_times):.0f} times as fast; "
        f"adjusted Rand index {mean(scores):.3f} on average and {min(scores):.3f} at worst"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of PNG images, such as kitti2015/training/image_2")
    parser.add_argument("--frames", type=int, help="use only the first so many")
    parser.add_argument("--kernel-sizes", type=float, nargs="+", default=[2, 5])
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.png"))[: arguments.frames]
    if not paths:
        parser.error(f"{arguments.folder} holds no PNG image")
    images = [np.asarray(Image.open(path).convert("RGB"), np.float32) / 255 for path in paths]
    print(f"{len(images)} images; medians, with {torch.get_num_threads()} threads for ours and one for scikit-image")
    for kernel_size in arguments.kernel_sizes:
        print(compare(images, kernel_size))


if __name__ == "__main__":
    main()
