"""A frame as a graph, and batches of frames as one disjoint graph."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate

import torch
from torch import Tensor

from jointseg.owners import Owners
from jointseg.patches import NodeFeatures, Taps

# A frame numbers its regions first and then its voxels. Seen voxels are voxels again, described by the backbone
# alone; their unary is added to the one from geometry.
NODE_KINDS = ("regions", "voxels", "seen_voxels")
EDGE_KINDS = ("regions", "voxels", "cross")


@dataclass(frozen=True)
class Part:
    """The nodes, or the edges, of one kind."""

    index: Tensor  # (n,) node numbers, or (2, n) for edges, with the upper node or the region first
    features: Tensor  # (n, C)
    taps: Taps | None = None  # where nodes lie among the graph's patches

    def to(self, device: torch.device) -> "Part":
        taps = self.taps and Taps(*(each.to(device) for each in self.taps))
        return Part(self.index.to(device), self.features.to(device), taps)


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Part]  # by NODE_KINDS
    edges: dict[str, Part]  # by EDGE_KINDS
    offsets: list[int]  # each frame's first node, then the number of nodes
    image_widths: tuple[int, int]  # how many leading features of regions, and of their edges, come from the image
    patches: Tensor = field(default_factory=lambda: torch.empty(0, 0))  # (T, D) from the backbone, frame after frame

    @property
    def has_scan(self) -> bool:
        return self.nodes["regions"].features.shape[1] > self.image_widths[0]

    def features(self, kind: str) -> NodeFeatures:
        return NodeFeatures(self.nodes[kind].features, self.nodes[kind].taps, self.patches)

    def without_image(self) -> "Graph":
        """One frame's graph, with every voxel as if the camera did not see it."""
        cross = self.edges["cross"]
        nodes = {kind: part for kind, part in self.nodes.items() if kind != "seen_voxels"}
        return replace(self, nodes=nodes, edges=self.edges | {"cross": Part(cross.index[:, :0], cross.features[:0])})

    def without_scan(self) -> "Graph":
        """What one frame's graph would have been had the frame come with no points."""
        nodes, edges = self.nodes["regions"], self.edges["regions"]
        return Graph(
            {"regions": Part(nodes.index, nodes.features[:, : self.image_widths[0]], nodes.taps)},
            {"regions": Part(edges.index, edges.features[:, : self.image_widths[1]])},
            [0, len(nodes.index)],
            self.image_widths,
            self.patches,
        )

    def to(self, device: torch.device) -> "Graph":
        nodes, edges = ({kind: part.to(device) for kind, part in parts.items()} for parts in (self.nodes, self.edges))
        return Graph(nodes, edges, self.offsets, self.image_widths, self.patches.to(device))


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
    patch_offsets = [0, *accumulate(len(graph.patches) for graph in graphs)]

    def join(frames: list[dict[str, Part]]) -> dict[str, Part]:
        return {kind: join_parts([parts[kind] for parts in frames]) for kind in frames[0]}

    def join_parts(parts: list[Part]) -> Part:
        taps = [
            (part.taps.rows + start, part.taps.weights)
            for part, start in zip(parts, patch_offsets, strict=False)
            if part.taps
        ]
        return Part(
            torch.cat([part.index + start for part, start in zip(parts, offsets, strict=False)], -1),
            torch.cat([part.features for part in parts]),
            Taps(*map(torch.cat, zip(*taps, strict=True))) if taps else None,
        )

    nodes, edges = join([graph.nodes for graph in graphs]), join([graph.edges for graph in graphs])
    return Graph(nodes, edges, offsets, graphs[0].image_widths, torch.cat([graph.patches for graph in graphs]))


def unbatch(
    graph: Graph, membership: Membership, owners: list[Owners], points: list[int]
) -> list[tuple[Graph, Membership]]:
    """Give each frame its own graph and numbering.

    Args:
        graph: Of frames that were extracted together. It numbers all their regions, and then all their voxels.
        membership: Likewise, with (B, h, w) regions and the clouds laid end to end.
        owners: Of the regions, and of the voxels if there are any.
        points: The number of rows in each cloud.
    """
    if len(points) == 1:
        return [(graph, replace(membership, regions=membership.regions[0]))]
    frames = torch.cat([each.frame for each in owners])
    numbers, taken = [], frames.new_zeros(len(points))  # how many nodes each frame has so far
    for each in owners:
        numbers.append(torch.arange(len(each), device=frames.device) + each.spread(taken - each.bounds[:-1]))
        taken = taken + each.bounds.diff()
    renumbered = torch.cat([*numbers, frames.new_full((1,), -1)])  # -1, for a point in no node, stays

    def split(parts: dict[str, Part]) -> list[dict[str, Part]]:
        shares = []
        for part in parts.values():
            sizes = Owners(frames[torch.atleast_2d(part.index)[0]], len(points)).sizes
            columns: list[Iterable] = [renumbered[part.index].split(sizes, -1), part.features.split(sizes)]
            if part.taps:
                rows = part.taps.rows % (len(graph.patches) // len(points))
                columns.append(map(Taps, rows.split(sizes), part.taps.weights.split(sizes)))
            shares.append(map(Part, *columns))
        return [dict(zip(parts, own, strict=True)) for own in zip(*shares, strict=True)]

    maps = membership.regions - owners[0].bounds[:-1, None, None].int()
    of_points = (
        membership.point_pixels,
        renumbered[membership.point_regions],
        renumbered[membership.point_voxels],
        membership.seen,
    )
    counts = map(sum, zip(*(each.sizes for each in owners), strict=True))
    return [
        (
            Graph(nodes, edges, [0, count], graph.image_widths, patches),
            Membership(regions, membership.rows, membership.columns, *own),
        )
        for nodes, edges, count, patches, regions, *own in zip(
            split(graph.nodes),
            split(graph.edges),
            counts,
            graph.patches.tensor_split(len(points)),
            maps,
            *(each.split(points) for each in of_points),
            strict=True,
        )
    ]
