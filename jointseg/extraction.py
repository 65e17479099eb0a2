"""From frames to graphs: the expensive part of the method, which depends on neither labels nor weights."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from jointseg.features.backbone import Backbone, pool_maps, pool_over_regions
from jointseg.features.context import Context
from jointseg.features.edges import cross_edges, region_edges, surface_steps, voxel_edges
from jointseg.features.image import RegionImage, describe_images
from jointseg.features.points import point_features, pool_surface
from jointseg.features.regions import image_columns, point_columns
from jointseg.features.voxels import describe_voxels
from jointseg.frame import Frame
from jointseg.geometry.scan import Scan, prepare_scan
from jointseg.graph import Graph, Membership, Part
from jointseg.kernels import serial_torch
from jointseg.settings import FeatureSettings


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
        results = {}
        for size in {frame.size for frame in frames}:
            alike = [index for index, frame in enumerate(frames) if frame.size == size]
            shrunk = [self._shrunk(frames[index].image.to(self.device)) for index in alike]
            images = shrunk[0][None] if len(shrunk) == 1 else torch.stack(shrunk)
            maps = self.backbone(images) if self.backbone else [[] for _ in alike]
            with serial_torch():
                described = describe_images(images, **asdict(self.settings.superpixels))
                for index, image, own_maps in zip(alike, described, maps, strict=True):
                    results[index] = self._graph(frames[index], image, own_maps)
        return [results[index] for index in range(len(frames))]

    def _shrunk(self, image: Tensor) -> Tensor:
        pixels = image.shape[1] * image.shape[2]
        scale = ((self.settings.working_megapixels or torch.inf) * 1e6 / pixels) ** 0.5
        if scale >= 1:
            return image
        size = [max(1, round(side * scale)) for side in image.shape[1:]]
        source = image if image.is_cpu else image.float()  # only the CPU resizes uint8
        return interpolate(source[None], size, mode="bilinear", antialias=True)[0].round().byte()

    def _graph(self, frame: Frame, image: RegionImage, maps: list[Tensor]) -> tuple[Graph, Membership]:
        settings, count = self.settings, len(image.area)
        extend = Context(image).extend if settings.context else torch.nn.Identity()
        columns = [extend(image_columns(image, settings)), *([pool_over_regions(maps, image)] if maps else [])]
        edges = {"regions": region_edges(image)}
        widths = sum(each.shape[1] for each in columns), edges["regions"].features.shape[1]
        nodes, node_count = {}, count

        membership = _image_membership(frame, image.regions)
        scan = self._scan(frame)
        if scan is not None:
            u, v = (scan.pixels.double() + 0.5).long().unbind(1)
            regions = image.regions[membership.rows[v], membership.columns[u]].long()
            rows = scan.rows[scan.in_view]
            membership.point_pixels[rows], membership.point_regions[rows] = v * frame.size[1] + u, regions
            visible = scan.seen.nonzero()[:, 0]
            seen, regions = scan.in_view[visible], regions[visible]
            membership.seen[scan.rows[seen]] = True
            scale = scan.pixels.new_tensor([image.regions.shape[axis] / frame.size[axis] for axis in (1, 0)])
            pixels = (scan.pixels.index_select(0, visible) + 0.5) * scale - 0.5

            if settings.voxel_size is None:
                surface, places = point_features(scan.xyz)
                pooled = pool_surface(surface, places[seen], regions, pixels, image.centre)
            else:
                voxels = describe_voxels(scan.xyz, scan.intensity if settings.intensity else None, settings.voxel_size)
                features, places = voxels.surface.features, voxels.of_point[seen]
                pooled = pool_surface(voxels.surface, places, regions, pixels, image.centre)
                node_count += len(features)
                membership.point_voxels[scan.rows] = voxels.of_point + count
                nodes["voxels"] = Part(torch.arange(count, node_count, device=self.device), features)
                between, cross = voxel_edges(voxels), cross_edges(voxels, pooled, places, regions)
                edges["voxels"] = Part(between.index + count, between.features)
                edges["cross"] = Part(cross.index + cross.index.new_tensor([[0], [count]]), cross.features)
                if maps:
                    lit, segments = places.unique(return_inverse=True)
                    appearance = pool_maps(maps, pixels, segments, len(lit), image.regions.shape)
                    nodes["seen_voxels"] = Part(lit + count, torch.cat([features[lit], appearance], 1))

            columns.append(extend(point_columns(pooled, settings)))
            index, steps = edges["regions"].index, edges["regions"].features
            edges["regions"] = Part(index, torch.cat([steps, surface_steps(pooled, index)], 1))

        regions_part = Part(torch.arange(count, device=self.device), torch.cat(columns, 1))
        return Graph({"regions": regions_part, **nodes}, edges, [0, node_count], widths), membership

    def _scan(self, frame: Frame) -> Scan | None:
        """None where there are no points, or the camera sees none of them."""
        if frame.cloud is None or frame.camera is None:
            return None
        scan = prepare_scan(frame.cloud, frame.camera, frame.size, self.settings.voxel_size is not None, self.device)
        return scan if len(scan.in_view) else None


def _image_membership(frame: Frame, regions: Tensor) -> Membership:
    """With every point still in no node."""
    rows, columns = (
        (2 * torch.arange(full, device=regions.device) + 1) * working // (2 * full)
        for full, working in zip(frame.size, regions.shape, strict=True)
    )
    pixel, region, voxel = (rows.new_full((0 if frame.cloud is None else len(frame.cloud),), -1) for _ in range(3))
    return Membership(regions, rows, columns, pixel, region, voxel, torch.zeros_like(pixel, dtype=torch.bool))
