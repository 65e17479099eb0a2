"""Files in, files out: images, masks, point clouds and calibrations."""

from jointseg.io.calibration import read_calibration
from jointseg.io.points import POINT_SUFFIXES, read_point_labels, read_points, write_points

__all__ = ["POINT_SUFFIXES", "read_calibration", "read_point_labels", "read_points", "write_points"]
