"""From frames to graphs: the expensive part of the method, which depends on neither labels nor weights."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from jointseg.errors import InputError
from jointseg.features.backbone import Backbone, pool_maps, pool_over_regions
from jointseg.features.context import Context
from jointseg.features.edges import cross_edges, region_edges, surface_steps, voxel_edges
from jointseg.features.image import RegionImage, describe_images
from jointseg.features.points import Surface, point_features, pool_surface
from jointseg.features.regions import image_columns, point_columns
from jointseg.features.voxels import describe_voxels
from jointseg.frame import Frame
from jointseg.geometry.scan import Scan, prepare_scan
from jointseg.graph import Graph, Membership, Part
from jointseg.kernels import serial_torch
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
        """Images of one size go through superpixels, 2D features and the backbone together."""
        results: dict[int, tuple[Graph, Membership]] = {}
        for size in {frame.size for frame in frames}:
            alike = [index for index, frame in enumerate(frames) if frame.size == size]
            results.update(zip(alike, self._same_size([frames[index] for index in alike]), strict=True))
        return [results[index] for index in range(len(frames))]

    def _same_size(self, frames: list[Frame]) -> list[tuple[Graph, Membership]]:
        shrunk = [self._shrunk(frame.image.to(self.device)) for frame in frames]
        images = shrunk[0][None] if len(shrunk) == 1 else torch.stack(shrunk)
        maps = self.backbone(images) if self.backbone else [[] for _ in frames]
        with serial_torch(), alongside(self._describe_scan, frames, self.device.type == "cpu") as scans:
            described = describe_images(images, **asdict(self.settings.superpixels))
            return [self._graph(*parts) for parts in zip(frames, images, described, maps, scans, strict=True)]

    def _shrunk(self, image: Tensor) -> Tensor:
        pixels = image.shape[1] * image.shape[2]
        scale = ((self.settings.working_megapixels or torch.inf) * 1e6 / pixels) ** 0.5
        if scale >= 1:
            return image
        size = [max(1, round(side * scale)) for side in image.shape[1:]]
        source = image if image.is_cpu else image.float()  # only the CPU resizes uint8
        return interpolate(source[None], size, mode="bilinear", antialias=True)[0].round().byte()

    def _describe_scan(self, frame: Frame) -> DescribedScan | None:
        """None where there are no points, or the camera sees none of them."""
        if frame.cloud is None:
            return None
        if frame.camera is None:
            raise InputError(f"{frame.name}: there are points but no camera; give one from `read_calibration`")
        size = self.settings.voxel_size
        scan = prepare_scan(frame.cloud, frame.camera, frame.size, size is not None, self.device)
        if not len(scan.in_view):
            return None
        if size is None:
            return DescribedScan(scan, *point_features(scan.xyz), None)
        voxels = describe_voxels(scan.xyz, scan.intensity if self.settings.intensity else None, size)
        return DescribedScan(scan, voxels.surface, voxels.of_point, voxel_edges(voxels))

    def _graph(
        self, frame: Frame, rgb: Tensor, image: RegionImage, maps: list[Tensor], described: DescribedScan | None
    ) -> tuple[Graph, Membership]:
        context = Context(image) if self.settings.context else None
        columns = image_columns(rgb, image, self.settings.position, context)
        columns += [pool_over_regions(maps, image)] if maps else []
        adjacent = region_edges(image)
        image_widths = sum(each.shape[1] for each in columns), adjacent.features.shape[1]
        nodes, edges, membership = {}, {"regions": adjacent}, _image_membership(frame, image.regions)
        region_count = node_count = len(image.area)

        if described is not None:
            scan, surface, places, between = described
            seen, regions, pixels = _locate(scan, membership)
            pooled = pool_surface(surface, places[seen], regions, pixels, image.centre)
            columns += point_columns(pooled, context)
            steps = torch.cat([adjacent.features, surface_steps(pooled, adjacent.index)], 1)
            edges["regions"] = Part(adjacent.index, steps)
            if between is not None:
                node_count += len(surface.features)
                membership.point_voxels[scan.rows] = places + region_count
                nodes["voxels"] = Part(torch.arange(region_count, node_count, device=self.device), surface.features)
                edges["voxels"] = Part(between.index + region_count, between.features)
                edges["cross"] = cross_edges(surface, pooled, places, seen, regions)
                if maps:
                    lit, segments = places[seen].unique(return_inverse=True)
                    appearance = pool_maps(maps, pixels, segments, len(lit), image.regions.shape)
                    nodes["seen_voxels"] = Part(lit + region_count, torch.cat([surface.features[lit], appearance], 1))

        nodes = {"regions": Part(torch.arange(region_count, device=self.device), torch.cat(columns, 1)), **nodes}
        return Graph(nodes, edges, [0, node_count], image_widths), membership


def _image_membership(frame: Frame, regions: Tensor) -> Membership:
    """With every point still in no node."""
    rows, columns = (
        (2 * torch.arange(full, device=regions.device) + 1) * working // (2 * full)
        for full, working in zip(frame.size, regions.shape, strict=True)
    )
    pixel, region, voxel = (rows.new_full((0 if frame.cloud is None else len(frame.cloud),), -1) for _ in range(3))
    return Membership(regions, rows, columns, pixel, region, voxel, torch.zeros_like(pixel, dtype=torch.bool))


def _locate(scan: Scan, membership: Membership) -> tuple[Tensor, Tensor, Tensor]:
    """Note where each point lands. Returns the (S,) seen points, their regions, and their u, v at the working size."""
    height, width = len(membership.rows), len(membership.columns)
    u, v = (scan.pixels.double() + 0.5).long().unbind(1)
    regions = membership.regions[membership.rows[v], membership.columns[u]].long()
    rows = scan.rows[scan.in_view]
    membership.point_pixels[rows] = v * width + u
    membership.point_regions[rows] = regions
    membership.seen[rows] = scan.seen
    visible = scan.seen.nonzero()[:, 0]
    scale = scan.pixels.new_tensor([membership.regions.shape[1] / width, membership.regions.shape[0] / height])
    return scan.in_view[visible], regions[visible], (scan.pixels.index_select(0, visible) + 0.5) * scale - 0.5
