"""Every setting of the method. The defaults are the paper's; the presets in configs/ change some of them.

Model files store their settings, and a setting that a file lacks takes its default. So a new setting's default
must keep the old behaviour.
"""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, TypeVar

from jointseg.errors import InputError

PRESETS = ("fast", "paper", "accurate")
Group = TypeVar("Group")


@dataclass
class SuperpixelSettings:
    """Quickshift.

    Args:
        ratio: Weight of Lab colour against position.
        kernel_size: Width in pixels of the density's Gaussian.
        max_dist: Longest link within a superpixel. Smaller gives more of them.
        search_radius: How far to look for a parent; by default ceil(3 * kernel_size), as in scikit-image.
    """

    ratio: float = 0.5
    kernel_size: float = 2.0
    max_dist: float = 20.0
    search_radius: int | None = None


@dataclass
class FeatureSettings:
    """How a frame becomes a graph.

    Args:
        superpixels: Quickshift.
        working_megapixels: Larger images are shrunk to this for processing, and labelled at full size.
        position: Use each region's place in the image.
        context: Add colour spread, region shape, and the features of the surroundings.
        voxel_size: Metres, near the camera. Gives the scan nodes of its own; null keeps the paper's graph.
        intensity: Let voxels use the scanner's intensity, where there is any.
        backbone: A frozen timm model, by name or as a folder with config.json and model.safetensors.
        backbone_layers: Which of the backbone's feature maps to use, counted as timm's out_indices.
        backbone_scale: Size at which the backbone sees the image, relative to the working size.
    """

    superpixels: SuperpixelSettings = field(default_factory=SuperpixelSettings)
    working_megapixels: float | None = 0.6
    position: bool = False
    context: bool = False
    voxel_size: float | None = None
    intensity: bool = True
    backbone: str | None = None
    backbone_layers: list[int] = field(default_factory=lambda: [-1])
    backbone_scale: float = 1.0

    def __post_init__(self) -> None:
        _check_range(self, "features", 0.001, "working_megapixels", "voxel_size", "backbone_scale")


@dataclass
class UnarySettings:
    """The classifier of each node.

    Args:
        hidden: Width of the one hidden layer; 0 is a linear softmax.
        shrinkage: Added to the features' variances before whitening. Larger trusts faint directions less.
        learning_rate: At its peak.
        weight_decay: AdamW's.
        voxel_learning_rate: In place of learning_rate for the voxels, which have few features and many examples.
        voxel_weight_decay: Likewise.
        label_smoothing: Share of each target that is spread over all classes.
        nodes_per_step: Nodes drawn for each training step.
    """

    hidden: int = 0
    shrinkage: float = 0.01
    learning_rate: float = 0.05
    weight_decay: float = 0.01
    voxel_learning_rate: float | None = None
    voxel_weight_decay: float | None = None
    label_smoothing: float = 0.0
    nodes_per_step: int = 1024

    def __post_init__(self) -> None:
        _check_range(self, "unary", 0, "hidden", "learning_rate", "weight_decay", "label_smoothing")
        _check_range(self, "unary", 0, "voxel_learning_rate", "voxel_weight_decay")
        _check_range(self, "unary", 1e-6, "shrinkage", "nodes_per_step")


@dataclass
class CRFSettings:
    """The graph.

    Args:
        pairwise: The paper's RGB contrast times one constant, or edge weights and compatibilities that are learned.
        inference: How marginals are found, in training and in prediction.
        iterations: Of inference.
        smoothness: Candidates for the contrast term's constant.
        terms: Number of learned compatibility matrices, which each edge mixes with its own weights.
        cross_edges: Join voxels to the superpixels that they are seen in.
        learning_rate: At its peak, for the edge weights.
        class_learning_rate: Likewise for the compatibilities and the unary's refinement, which overfit more readily.
    """

    pairwise: Literal["contrast", "learned"] = "contrast"
    inference: Literal["sum_product", "max_product", "mean_field"] = "sum_product"
    iterations: int = 10
    smoothness: list[float] = field(default_factory=lambda: [0.0, 0.5, 1.0, 2.0, 4.0])
    terms: int = 2
    cross_edges: bool = True
    learning_rate: float = 0.03
    class_learning_rate: float = 0.02

    def __post_init__(self) -> None:
        _check_range(self, "crf", 1, "iterations", "terms")
        _check_range(self, "crf", 0, "learning_rate", "class_learning_rate")
        if not self.smoothness:
            raise InputError("model.crf.smoothness is empty; list at least one candidate")


@dataclass
class Settings:
    """The whole method.

    Args:
        features: How a frame becomes a graph.
        unary: The classifier of each node.
        crf: The graph.
        void: Leave void out of training, or learn it as one more class.
        balance: Classes are weighted by their frequency to the power of minus this.
        inner_folds: Folds within the training frames, whose held-out unaries tune the graph and the confidence.
        pooling: auto is torch-scatter on CUDA where it is installed, and otherwise torch.
    """

    features: FeatureSettings = field(default_factory=FeatureSettings)
    unary: UnarySettings = field(default_factory=UnarySettings)
    crf: CRFSettings = field(default_factory=CRFSettings)
    void: Literal["ignore", "learn"] = "ignore"
    balance: float = 0.15
    inner_folds: int = 3
    pooling: Literal["auto", "torch", "torch_scatter"] = "auto"

    def __post_init__(self) -> None:
        _check_range(self, "", 2, "inner_folds")
        _check_range(self, "", 0, "balance")


def from_plain(kind: type[Group], values: dict[str, Any]) -> Group:
    """Undo `dataclasses.asdict`."""
    assert is_dataclass(kind)
    groups: dict[str, Any] = {each.name: each.type for each in fields(kind) if is_dataclass(each.type)}
    return kind(**{key: from_plain(groups[key], value) if key in groups else value for key, value in values.items()})


def _check_range(settings: object, group: str, least: float, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not least <= value < float("inf"):
            path = ".".join(filter(None, ("model", group, name)))
            raise InputError(f"{path} is {value}; it must be at least {least:g}")
