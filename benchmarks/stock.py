"""The stock pipeline: the same method from scikit-image, OpenCV, SciPy, liblinear and gco, as the one to beat.

    graphs = [extract(frame) for frame in frames]
    model = fit(graphs, [majority_labels(graph, frame, classes) for graph, frame in zip(graphs, frames)], len(classes))
    indices = label(model, graphs[0])[graphs[0].regions]

Here `regions` is always (H, W) with values from 0 to R - 1, `sizes` their (R,) areas, and `grey` (H, W) in [0, 1].
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import gco
import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage.color.colorconv import rgb2luv
from skimage.feature import graycomatrix
from skimage.segmentation import quickshift
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from jointseg.classes import Classes
from jointseg.frame import Frame

WAVELENGTHS = (4, 8, 16)
ANGLES = np.arange(4) * np.pi / 4
GRADIENT_BINS = 8
GREY_LEVELS = 16
NEIGHBOURS = 30
POINT_FEATURES = 8


class StockGraph(NamedTuple):
    features: np.ndarray  # (R, F), starting with mean RGB and ending with POINT_FEATURES from the points
    edges: np.ndarray  # (E, 2) lower region first
    regions: np.ndarray  # (H, W)
    seconds: dict[str, float]  # for each stage


def extract(frame: Frame) -> StockGraph:
    seconds: dict[str, float] = {}

    def timed(stage: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        start = time.perf_counter()
        result = stage(*arguments)
        seconds[stage.__name__] = time.perf_counter() - start
        return result

    rgb = np.ascontiguousarray(frame.image.permute(1, 2, 0).numpy(), np.float32) / 255
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    regions = timed(superpixels, rgb)
    sizes = np.bincount(regions.ravel())
    features = [
        timed(colour, rgb, regions, sizes),
        timed(gabor, grey, regions, sizes),
        timed(gradient, grey, regions, sizes),
        timed(glcm, grey, regions),
        timed(points, frame, regions, sizes),
    ]
    return StockGraph(np.hstack(features), timed(adjacency, regions), regions, seconds)


def superpixels(rgb: np.ndarray, kernel_size: float = 2) -> np.ndarray:
    """The regions of an (H, W, 3) image in [0, 1]."""
    return quickshift(rgb.astype(float), ratio=0.5, kernel_size=kernel_size, max_dist=20, rng=0)  # float32 is slower


def colour(rgb: np.ndarray, regions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(R, 6) mean RGB and Luv."""
    return _means([*np.moveaxis(rgb, 2, 0), *np.moveaxis(rgb2luv(rgb), 2, 0)], regions, sizes)


def gabor(grey: np.ndarray, regions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(R, 12) log mean energy."""
    energies = []
    for wavelength in WAVELENGTHS:
        sigma = 0.56 * wavelength  # one octave of bandwidth
        side = 2 * round(2.5 * sigma) + 1
        for angle in ANGLES:
            pair = (
                cv2.getGaborKernel((side, side), sigma, angle, wavelength, 1, phase, cv2.CV_32F)
                for phase in (0, np.pi / 2)
            )
            energies.append(cv2.magnitude(*(cv2.filter2D(grey, -1, (each - each.mean()) / sigma**2) for each in pair)))
    return np.log(_means(energies, regions, sizes) + 1e-3)


def gradient(grey: np.ndarray, regions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(R, 9) histogram of unsigned orientation, weighted by magnitude, and log mean magnitude."""
    magnitude, angle = cv2.cartToPolar(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))
    bins = regions * GRADIENT_BINS + ((angle * (GRADIENT_BINS / np.pi)).astype(np.uint8) & (GRADIENT_BINS - 1))
    histogram = np.bincount(bins.ravel(), magnitude.ravel(), len(sizes) * GRADIENT_BINS).reshape(-1, GRADIENT_BINS)
    total = histogram.sum(1)
    return np.column_stack([histogram / (total[:, None] + 1e-6), np.log(total / sizes + 1e-3)])


def glcm(grey: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """(R, 4) contrast, homogeneity, energy and correlation, over four angles together."""
    levels = (grey * GREY_LEVELS).astype(np.uint8).clip(max=GREY_LEVELS - 1)
    matrices = []
    for region, box in enumerate(ndimage.find_objects(regions + 1)):
        patch = np.where(regions[box] == region, levels[box], GREY_LEVELS)  # an extra level for other regions' pixels
        matrices.append(graycomatrix(patch, [1], ANGLES, GREY_LEVELS + 1))
    counts = np.stack(matrices)[:, :-1, :-1, 0].sum(3, dtype=float)
    counts += counts.transpose(0, 2, 1)
    shares = counts.reshape(len(counts), -1) / counts.sum((1, 2)).clip(min=1)[:, None]

    # For all regions at once, because calling graycoprops on each would take longer than everything above.
    i, j = np.indices((GREY_LEVELS, GREY_LEVELS)).reshape(2, -1)
    mean, contrast = shares @ i, shares @ (i - j) ** 2
    correlation = 1 - contrast / (2 * (shares @ i**2 - mean**2)).clip(min=1e-9)
    return np.column_stack([contrast, shares @ (1 / (1 + (i - j) ** 2)), np.linalg.norm(shares, axis=1), correlation])


def points(frame: Frame, regions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(R, POINT_FEATURES) mean features of the points in view, or the nearest one's, and log distance to it."""
    pixels, xyz, _ = _in_view(frame)
    if len(xyz) < NEIGHBOURS:
        return np.zeros((len(sizes), POINT_FEATURES))
    features = point_shape(xyz)
    owners = _region_at(regions, pixels)
    counts = np.bincount(owners, minlength=len(sizes))
    pooled = np.column_stack([_means(features.T, owners, counts.clip(min=1)), np.zeros(len(sizes))])
    centres = _means(np.indices(regions.shape, float)[::-1], regions, sizes)
    distance, closest = cKDTree(pixels, balanced_tree=False).query(centres[counts == 0])
    pooled[counts == 0] = np.column_stack([features[closest], np.log1p(distance)])
    return pooled


def point_shape(xyz: np.ndarray) -> np.ndarray:
    """(P, 7) linearity, planarity, scatter, log size, uprightness of normal and direction, and height.

    The (P, 3) points are in the camera's frame, whose y points down.
    """
    offsets = xyz.take(cKDTree(xyz, balanced_tree=False).query(xyz, NEIGHBOURS, workers=-1)[1], 0)
    offsets -= np.einsum("pkd->pd", offsets)[:, None] / NEIGHBOURS
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / NEIGHBOURS)
    least, middle, most = np.sqrt(variances.clip(min=1e-12)).T
    shape = [(most - middle) / most, (middle - least) / most, least / most]
    return np.column_stack([*shape, np.log(most), abs(axes[:, 1, 0]), abs(axes[:, 1, 2]), -xyz[:, 1]])


def adjacency(regions: np.ndarray) -> np.ndarray:
    """(E, 2) pairs of regions that touch."""
    count, keys = regions.max() + 1, []
    for first, second in ((regions[:, :-1], regions[:, 1:]), (regions[:-1], regions[1:])):
        differ = first != second
        first, second = first[differ], second[differ]
        keys.append(np.minimum(first, second) * count + np.maximum(first, second))
    return np.column_stack(np.divmod(np.unique(np.concatenate(keys)), count)).astype(np.int32)


def majority_labels(graph: StockGraph, frame: Frame, classes: Classes) -> np.ndarray:
    """(R,) the commonest class index among each region's pixels or, without a mask, its points; void if none."""
    if frame.labels is not None:
        owners, truth = graph.regions.ravel(), classes.indices(frame.labels).numpy().ravel()
    else:
        assert frame.point_labels is not None
        pixels, _, in_view = _in_view(frame)
        owners, truth = _region_at(graph.regions, pixels), classes.indices(frame.point_labels).numpy()[in_view]
    void = len(classes)
    votes = np.bincount(owners * (void + 1) + truth, minlength=len(graph.features) * (void + 1)).reshape(-1, void + 1)
    return np.where(votes.any(1), votes.argmax(1), void)


def fit(graphs: Sequence[StockGraph], targets: Sequence[np.ndarray], void: int) -> Pipeline:
    """One-vs-rest liblinear on standardised features, from each graph's (R,) class indices, leaving out `void`."""
    features, truth = np.vstack([graph.features for graph in graphs]), np.concatenate(targets)
    model = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression(solver="liblinear")))
    return model.fit(features[truth != void], truth[truth != void])


def label(model: Pipeline, graph: StockGraph, smoothness: float = 0.5) -> np.ndarray:
    """(R,) class indices, by alpha-expansion under a Potts cost that falls with the RGB contrast."""
    unary = -np.log(model.predict_proba(graph.features).clip(min=1e-6), order="C")  # gco ignores strides
    contrast = np.square(graph.features[graph.edges[:, 0], :3] - graph.features[graph.edges[:, 1], :3]).sum(1)
    weights = smoothness * np.exp(-contrast / (2 * contrast.mean() + 1e-12))
    return model.classes_[gco.cut_general_graph(graph.edges, weights, unary, 1 - np.eye(unary.shape[1]))]


def _in_view(frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(V, 2) pixels and (V, 3) camera coordinates of the points in view, and (P,) which points those are."""
    if frame.cloud is None or frame.camera is None:
        return np.zeros((0, 2)), np.zeros((0, 3)), np.zeros(0, bool)
    pixels, _, in_view = frame.camera.project(frame.cloud.xyz, frame.size)
    return pixels[in_view].numpy(), frame.camera.to_camera(frame.cloud.xyz[in_view]).numpy(), in_view.numpy()


def _region_at(regions: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    u, v = np.rint(pixels).astype(int).T
    return regions[v, u]


def _means(planes: Sequence[np.ndarray] | np.ndarray, owners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(R, C) the mean in each region of C arrays, each shaped like `owners`."""
    return np.column_stack([np.bincount(owners.ravel(), plane.ravel(), len(sizes)) / sizes for plane in planes])
