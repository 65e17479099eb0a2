"""A frame's labels, counted per node. Every node has one label, so these counts score full-resolution pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from jointseg.classes import Classes
from jointseg.frame import Frame
from jointseg.graph import Graph, Membership
from jointseg.scoring.metrics import Tally, tally


@dataclass(frozen=True)
class Targets:
    """Histograms over the K classes and void, for R regions and V voxels. Those that do not apply have no rows."""

    training: Tensor  # (R + V, K + 1) as shares of the frame, so that frames of any size weigh alike
    pixels: Tensor  # (R, K + 1)
    points_by_region: Tensor  # (R, K + 1) points in view, hidden or not
    points_by_voxel: Tensor  # (V, K + 1) the same points
    points_out_of_view: Tensor  # (V, K + 1)

    def tallies(self, labels: Tensor, confidence: Tensor) -> dict[str, Tally]:
        """Score the (N,) label indices and confidences of the regions, and of the voxels if they follow."""
        regions = len(self.training) - len(self.points_by_voxel)
        parts = {"pixels": (self.pixels, 0), "points": (self.points_by_region, 0)}
        if len(labels) > regions:
            parts |= {
                "points": (self.points_by_voxel, regions),
                "points_out_of_view": (self.points_out_of_view, regions),
            }
        return {
            kind: tally(counts.to(labels.device), labels[first:][: len(counts)], confidence[first:][: len(counts)])
            for kind, (counts, first) in parts.items()
            if len(counts)
        }


def count_targets(frame: Frame, graph: Graph, membership: Membership, classes: Classes, only_seen: bool) -> Targets:
    """With `only_seen`, training gets no labels of points that the camera does not see, as with image masks."""
    device, size = membership.regions.device, len(classes) + 1
    regions, nodes = len(graph.nodes["regions"].index), graph.offsets[-1]
    seen, in_view = membership.seen, membership.point_regions >= 0

    def histogram(node: Tensor, label: Tensor, chosen: Tensor | None = None) -> Tensor:
        cells = node * size + label
        cells = cells.flatten() if chosen is None else cells[chosen & (node >= 0)]
        return torch.bincount(cells, minlength=nodes * size).view(nodes, size).int()

    training = torch.zeros(nodes, size, device=device)
    pixels = by_region = by_voxel = outside = torch.zeros(0, size, dtype=torch.int32, device=device)
    taught = torch.full_like(membership.point_regions, len(classes))  # what each point teaches its voxel
    teaching = torch.zeros_like(seen)
    if frame.labels is not None:
        labels = classes.indices(frame.labels.to(device))
        pixels = histogram(membership.paint(torch.arange(regions, device=device)), labels)[:regions]
        training[:regions] = pixels / labels.numel()
        taught[seen], teaching = labels.flatten()[membership.point_pixels[seen]], seen
    if frame.point_labels is not None:
        labels = classes.indices(frame.point_labels.to(device))
        by_region = histogram(membership.point_regions, labels, in_view)[:regions]
        by_voxel, outside = (histogram(membership.point_voxels, labels, part)[regions:] for part in (in_view, ~in_view))
        training += histogram(membership.point_regions, labels, seen) / seen.sum().clamp(min=1)
        taught = torch.where(labels < len(classes), labels, taught)
        teaching = seen if only_seen else membership.point_voxels >= 0
    for part in (teaching & in_view, teaching & ~in_view):  # the few points in view weigh as much as all the rest
        training += histogram(membership.point_voxels, taught, part) / part.sum().clamp(min=1)
    return Targets(training, pixels, by_region, by_voxel, outside)
