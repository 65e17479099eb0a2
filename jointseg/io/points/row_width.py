"""How many columns a headerless file has, judged from its values and not from its size.

Cut at the right width, each column has a distribution of its own; cut at a wrong one, the columns are mixtures and
look alike. That holds whatever order the points are in.
"""

import numpy as np

WIDTHS = (3, 4, 5, 6)
_BLOCK = 60  # a whole number of rows at every width
_BLOCKS = 100
_BINS = 8
_MARGIN = 20  # in log likelihood


def evident_width(values: np.ndarray) -> int | None:
    """The row width of (N,) values, or None where they leave doubt."""
    blocks = values[: len(values) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    blocks = blocks[:: len(blocks) // _BLOCKS + 1]
    if not len(blocks):
        return None
    sample = np.nan_to_num(blocks.ravel(), posinf=0, neginf=0)
    edges = np.sort(sample)[len(sample) * np.arange(1, _BINS) // _BINS]
    bins = np.searchsorted(edges, sample, "left") + np.searchsorted(edges, sample, "right")  # ties get their own
    scores = {width: _score(bins, width) for width in (1, 2, *WIDTHS)}
    second, best = sorted(scores, key=scores.__getitem__)[-2:]
    if best not in WIDTHS or scores[best] - scores[second] < _MARGIN or (best == 6 and _halves_agree(sample)):
        return None
    return best


def _score(bins: np.ndarray, width: int) -> float:
    """The log likelihood of (N,) bins under one histogram per column, less a price for each histogram."""
    counts = np.bincount(bins * width + np.arange(len(bins)) % width)
    counts = counts[counts > 0]
    return float(counts @ np.log(counts * width / len(bins)) - width * _BINS * np.log(len(bins)) / 2)


def _halves_agree(sample: np.ndarray) -> bool:
    """Whether rows of 6 may be pairs of points: scanners that fire high and low beams in turn make those differ."""
    signs = np.sign(sample.reshape(-1, 2, 3))
    both_ways = (signs > 0).any(0).all(0) & (signs < 0).any(0).all(0)
    agree = (signs[:, 0] * signs[:, 1] < 0).mean(0) < 0.05
    return bool((both_ways & agree).any())
