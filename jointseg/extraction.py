"""From frames to graphs: the expensive part of the method, which depends on neither labels nor weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from jointseg.errors import InputError
from jointseg.features.backbone import Backbone
from jointseg.features.context import Context
from jointseg.features.edges import cross_edges, region_edges, surface_steps, voxel_edges
from jointseg.features.image import describe_images
from jointseg.features.points import Surface, point_features, pool_surface
from jointseg.features.regions import image_columns, point_columns
from jointseg.features.voxels import describe_voxels
from jointseg.frame import Frame
from jointseg.geometry.scan import Scan, prepare_scan
from jointseg.graph import Graph, Membership, Part, unbatch
from jointseg.kernels import serial_torch
from jointseg.owners import joined
from jointseg.patches import Taps
from jointseg.pooling import pool
from jointseg.settings import FeatureSettings
from jointseg.workers import alongside


class DescribedScan(NamedTuple):
    scan: Scan
    surface: Surface  # of the voxels, or in the paper's graph of the distinct points
    places: Tensor  # (N,) each point's row in `surface`
    voxel_edges: Part | None


class Extractor:
    def __init__(self, settings: FeatureSettings, device: torch.device) -> None:
        self.settings = settings
        self.device = device

    @cached_property
    def backbone(self) -> Backbone | None:
        settings = self.settings
        if settings.backbone is None:
            return None
        return Backbone(settings.backbone, settings.backbone_layers, settings.backbone_scale, self.device)

    @torch.no_grad()
    def __call__(self, frames: Sequence[Frame]) -> list[tuple[Graph, Membership]]:
        """Frames of one size go through every stage together. On a CPU, one frame at a time is much faster."""
        groups = defaultdict(list)
        for index, frame in enumerate(frames):
            groups[frame.size, frame.cloud is None].append(index)
        results: dict[int, tuple[Graph, Membership]] = {}
        for alike in groups.values():
            results.update(zip(alike, self._together([frames[index] for index in alike]), strict=True))
        return [results[index] for index in range(len(frames))]

    def _together(self, frames: list[Frame]) -> list[tuple[Graph, Membership]]:
        rgb = self._shrunk(joined([frame.image[None] for frame in frames], self.device))
        patches = self.backbone(rgb) if self.backbone else torch.empty(len(frames), 0, 0, 0, device=self.device)
        grids = rgb.shape[2:], patches.shape[1:3]
        with serial_torch(), alongside(lambda: self._describe_scan(frames), rgb.is_cpu) as scanning:
            image = describe_images(rgb, **asdict(self.settings.superpixels))
            context = Context(image) if self.settings.context else None
            columns = image_columns(rgb, image, self.settings.position, context)
            adjacent = region_edges(image)
            image_widths = sum(each.shape[1] for each in columns), adjacent.features.shape[1]
            nodes, edges, owners = {}, {"regions": adjacent}, [image.owners]
            membership, regions = _image_membership(frames, image.regions), len(image.owners)

            if (described := scanning()) is not None:
                scan, surface, places, between = described
                seen, seen_in, pixels = _locate(scan, membership)
                pooled = pool_surface(surface, places[seen], seen_in, pixels, image.centre, image.owners)
                columns += point_columns(pooled, context)
                steps = torch.cat([adjacent.features, surface_steps(pooled, adjacent.index)], 1)
                edges["regions"] = Part(adjacent.index, steps)
                if between is not None:
                    owners.append(surface.owners)
                    membership.point_voxels[scan.rows] = places + regions
                    nodes["voxels"] = Part(
                        torch.arange(len(surface.xyz), device=self.device) + regions, surface.features
                    )
                    edges["voxels"] = Part(between.index + regions, between.features)
                    edges["cross"] = cross_edges(surface, pooled, places, seen, seen_in)
                    if self.backbone:
                        lit, segments = places[seen].unique(return_inverse=True)
                        lit_taps = Taps.at(pool(pixels, segments, len(lit)), surface.owners.select(lit), *grids)
                        nodes["seen_voxels"] = Part(lit + regions, pixels.new_empty(len(lit), 0), lit_taps)
            elif len(frames) > 1 and frames[0].cloud is not None:  # rare: some camera sees none of its points
                return [self._together([frame])[0] for frame in frames]

            taps = Taps.at(image.centre, image.owners, *grids) if self.backbone else None
            nodes = {"regions": Part(torch.arange(regions, device=self.device), torch.cat(columns, 1), taps), **nodes}
            graph = Graph(nodes, edges, [0, sum(map(len, owners))], image_widths, patches.flatten(0, 2))
            return unbatch(graph, membership, owners, [_point_count(frame) for frame in frames])

    def _shrunk(self, images: Tensor) -> Tensor:
        pixels = images.shape[2] * images.shape[3]
        scale = ((self.settings.working_megapixels or torch.inf) * 1e6 / pixels) ** 0.5
        if scale >= 1:
            return images
        size = [max(1, round(side * scale)) for side in images.shape[2:]]
        source = images if images.is_cpu else images.float()  # only the CPU resizes uint8
        return interpolate(source, size, mode="bilinear", antialias=True).round().byte()

    def _describe_scan(self, frames: list[Frame]) -> DescribedScan | None:
        """None where there are no points, or some camera sees none of them."""
        views = []
        for frame in frames:
            if frame.cloud is None:
                return None
            if frame.camera is None:
                raise InputError(f"{frame.name}: there are points but no camera; give one from `read_calibration`")
            views.append((frame.cloud, frame.camera))
        size = self.settings.voxel_size
        scan = prepare_scan(views, frames[0].size, size is not None, self.device)
        if scan is None:
            return None
        if size is None:
            return DescribedScan(scan, *point_features(scan.xyz, scan.owners), None)
        voxels = describe_voxels(scan.xyz, scan.intensity * self.settings.intensity, scan.owners, size)
        return DescribedScan(scan, voxels.surface, voxels.of_point, voxel_edges(voxels))


def _point_count(frame: Frame) -> int:
    return 0 if frame.cloud is None else len(frame.cloud)


def _image_membership(frames: list[Frame], regions: Tensor) -> Membership:
    """Of the whole batch, with every point still in no node."""
    rows, columns = (
        (2 * torch.arange(full, device=regions.device) + 1) * working // (2 * full)
        for full, working in zip(frames[0].size, regions.shape[1:], strict=True)
    )
    pixel, region, voxel = (rows.new_full((sum(map(_point_count, frames)),), -1) for _ in range(3))
    return Membership(regions, rows, columns, pixel, region, voxel, torch.zeros_like(pixel, dtype=torch.bool))


def _locate(scan: Scan, membership: Membership) -> tuple[Tensor, Tensor, Tensor]:
    """Note where each point lands. Returns the (S,) seen points, their regions, and their u, v at the working size."""
    height, width = len(membership.rows), len(membership.columns)
    u, v = (scan.pixels.double() + 0.5).long().unbind(1)
    regions = membership.regions[scan.owners.frame[scan.in_view], membership.rows[v], membership.columns[u]].long()
    rows = scan.rows[scan.in_view]
    membership.point_pixels[rows] = v * width + u
    membership.point_regions[rows] = regions
    membership.seen[rows] = scan.seen
    visible = scan.seen.nonzero()[:, 0]
    scale = scan.pixels.new_tensor([membership.regions.shape[2] / width, membership.regions.shape[1] / height])
    return scan.in_view[visible], regions[visible], (scan.pixels.index_select(0, visible) + 0.5) * scale - 0.5
