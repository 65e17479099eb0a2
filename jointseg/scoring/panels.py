"""One frame beside its truth and its predictions, as titled pictures."""

from collections.abc import Mapping

from torch import Tensor

from jointseg.classes import Classes
from jointseg.frame import Frame
from jointseg.scoring.drawing import draw_from_above, draw_labels, draw_point_labels, draw_points
from jointseg.segmenter import Prediction


def draw_panels(frame: Frame, predictions: Mapping[str, Prediction], classes: Classes) -> dict[str, Tensor]:
    """(3, H, W) uint8 pictures by title. The last prediction is also shown from above, if it used the scan."""
    panels, above = {"Image": frame.image}, {}
    if frame.cloud is not None and frame.camera is not None:
        projection = frame.camera.project(frame.cloud.xyz, frame.size)
        shown, valid = projection.in_image, frame.cloud.valid
        panels["Points"] = draw_points(frame.image, projection.pixels[shown], projection.depth[shown])
        xyz = frame.camera.to_camera(frame.cloud.xyz[valid])
        if frame.point_labels is not None:
            panels["Truth"] = draw_point_labels(
                frame.image, projection.pixels[shown], frame.point_labels[shown], classes
            )
            above["Truth, from above"] = draw_from_above(xyz, frame.point_labels[valid], classes)
        title, last = list(predictions.items())[-1]
        if last.used_scan:
            above[f"{title}, from above"] = draw_from_above(xyz, last.point_labels.cpu()[valid], classes)
    if frame.labels is not None:
        panels["Truth"] = draw_labels(frame.image, frame.labels, classes)
    panels |= {title: draw_labels(frame.image, each.labels, classes) for title, each in predictions.items()}
    return panels | above
