"""A frame as a graph, and batches of frames as one disjoint graph."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

# A frame numbers its regions first and then its voxels. Seen voxels are voxels again, with the backbone's features
# added; being later here, their unary replaces the one from geometry alone.
NODE_KINDS = ("regions", "voxels", "seen_voxels")
EDGE_KINDS = ("regions", "voxels", "cross")


@dataclass(frozen=True)
class Part:
    """The nodes, or the edges, of one kind."""

    index: Tensor  # (n,) node numbers, or (2, n) for edges, with the upper node or the region first
    features: Tensor  # (n, C)

    def to(self, device: torch.device) -> "Part":
        return Part(self.index.to(device), self.features.to(device))


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Part]  # by NODE_KINDS
    edges: dict[str, Part]  # by EDGE_KINDS
    offsets: list[int]  # each frame's first node, then the number of nodes
    image_widths: tuple[int, int]  # how many leading features of regions, and of their edges, come from the image

    @property
    def has_scan(self) -> bool:
        return self.nodes["regions"].features.shape[1] > self.image_widths[0]

    def without_scan(self) -> "Graph":
        """What one frame's graph would have been had the frame come with no points."""
        nodes, edges = self.nodes["regions"], self.edges["regions"]
        return Graph(
            {"regions": Part(nodes.index, nodes.features[:, : self.image_widths[0]])},
            {"regions": Part(edges.index, edges.features[:, : self.image_widths[1]])},
            [0, len(nodes.index)],
            self.image_widths,
        )

    def to(self, device: torch.device) -> "Graph":
        nodes, edges = ({kind: part.to(device) for kind, part in parts.items()} for parts in (self.nodes, self.edges))
        return Graph(nodes, edges, self.offsets, self.image_widths)


@dataclass(frozen=True)
class Membership:
    """The node that each of a frame's pixels and points belongs to. -1 is none."""

    regions: Tensor  # (h, w) int32 at the working size
    rows: Tensor  # (H,) the working row of each row of the image
    columns: Tensor  # (W,)
    point_pixels: Tensor  # (P,) v * W + u of the pixel that each row of the cloud lands in, hidden or not
    point_regions: Tensor  # (P,) that pixel's region
    point_voxels: Tensor  # (P,) as a node number
    seen: Tensor  # (P,) true where the camera sees the point

    def paint(self, values: Tensor) -> Tensor:
        """(N,) one value for each node -> (H, W)."""
        painted = values.index_select(0, self.regions.flatten()).view_as(self.regions)
        if painted.shape == (len(self.rows), len(self.columns)):
            return painted
        return painted.index_select(1, self.columns).index_select(0, self.rows)


def batch(graphs: list[Graph]) -> Graph:
    """Join the graphs of single frames, which all have a scan or all lack one."""
    if len(graphs) == 1:
        return graphs[0]
    offsets = [0, *accumulate(graph.offsets[-1] for graph in graphs)]

    def join(frames: list[dict[str, Part]]) -> dict[str, Part]:
        return {
            kind: Part(
                torch.cat([parts[kind].index + start for parts, start in zip(frames, offsets, strict=False)], -1),
                torch.cat([parts[kind].features for parts in frames]),
            )
            for kind in frames[0]
        }

    nodes, edges = join([graph.nodes for graph in graphs]), join([graph.edges for graph in graphs])
    return Graph(nodes, edges, offsets, graphs[0].image_widths)
