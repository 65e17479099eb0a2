"""All that training produces, and which of its models labels what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from jointseg.classes import Classes
from jointseg.graph import Graph, Membership, batch
from jointseg.model.network import Model
from jointseg.settings import Settings


class NodeLabels(NamedTuple):
    labels: Tensor  # (N,) class indices of a frame's regions, and then of its voxels if they were used
    confidence: Tensor  # (N,)
    used_scan: bool


@dataclass(frozen=True)
class Trained:
    settings: Settings
    classes: Classes
    models: dict[str, Model]  # "2d", and "2d+3d" if there were scans to train on
    had_masks: bool  # false if it was trained on point labels alone
    intensity_level: float | None  # of the training scans, where the model uses intensity
    backbone_signature: list[float] | None  # tells the backbone that it was trained with from any other

    @torch.no_grad()
    def label(
        self, frames: Sequence[tuple[Graph, Membership]], use_scan: bool = True, use_graph: bool = True
    ) -> list[NodeLabels]:
        with_scan = {
            index: graph
            for index, (graph, _) in enumerate(frames)
            if use_scan and graph.has_scan and "2d+3d" in self.models
        }
        from_image = {
            index: graph.without_scan()
            for index, (graph, _) in enumerate(frames)
            if index not in with_scan or not self.had_masks
        }
        found, joint = self._run("2d", from_image, use_graph), self._run("2d+3d", with_scan, use_graph)
        for index in joint.keys() & found.keys():
            # Point labels teach nothing about regions that hold no point, such as all above the scanner's top ring.
            membership, count = frames[index][1], len(found[index].labels)
            scanned = torch.where(membership.seen, membership.point_regions, count).to(found[index].labels.device)
            empty = scanned.new_ones(count + 1, dtype=torch.bool).index_fill_(0, scanned, False)[:count]
            for own, stand_in in zip(joint[index][:2], found[index][:2], strict=True):
                own[:count] = torch.where(empty, stand_in, own[:count])
        found |= joint
        return [found[index] for index in range(len(frames))]

    def _run(self, name: str, graphs: dict[int, Graph], use_graph: bool) -> dict[int, NodeLabels]:
        if not graphs:
            return {}
        model = self.models[name]
        graph = batch(list(graphs.values())).to(model.sharpness.device)
        labels, confidence = model.decide(graph, model(graph, use_graph), use_graph)
        return {
            index: NodeLabels(labels[start:stop], confidence[start:stop], graph.has_scan)
            for index, start, stop in zip(graphs, graph.offsets, graph.offsets[1:], strict=False)
        }
