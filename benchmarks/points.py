"""Time reading, projecting and checking one KITTI scan: python -m benchmarks.points, with JOINTSEG_DATA set."""

import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from jointseg.classes import Class, Classes
from jointseg.geometry.plausibility import check_extrinsic, check_units
from jointseg.geometry.resection import fit_camera
from jointseg.io import read_calibration, read_points, write_points

SIZE = (375, 1242)


def report(name: str, work: Callable[[], object]) -> None:
    work()
    print(f"{name:36} {1000 * statistics.median(timeit.repeat(work, number=1, repeat=15)):7.1f} ms")


def main() -> None:
    triples = Path(os.environ["JOINTSEG_DATA"]) / "samples/triples"
    scan, compressed = triples / "kitti_object/000007.bin", triples / "opencalib_v2_1/calib.pcd"
    cloud, camera = read_points(scan), read_calibration(scan.with_suffix(".txt"))
    print(f"{len(cloud):,} points; the median of 15 runs")
    report("read .bin", partial(read_points, scan))
    report(f"read compressed .pcd ({len(read_points(compressed)):,} points)", partial(read_points, compressed))
    ones, classes = torch.ones(len(cloud)), Classes((Class("road", (1,), (128, 64, 128)),), void_id=0)
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "scan.ply"), Path(folder, "scan.laz")):
            report(f"write {path.suffix}", partial(write_points, path, cloud, ones.int(), ones, ones.bool(), classes))
            report(f"read {path.suffix}", partial(read_points, path))
        np.savetxt(text := Path(folder, "scan.csv"), cloud.xyz, "%.3f", ",")
        report("read .csv", partial(read_points, text))
    for each in (camera, replace(camera, lens="plumb_bob", distortion=(-0.13, -0.03, 0.002, 0.001, 0.0))):
        report(f"project, {each.lens}", partial(each.project, cloud.xyz, SIZE))
        pixels, _, in_image = each.project(cloud.xyz, SIZE)
        report(f"fit a camera, {each.lens}", partial(fit_camera, pixels[in_image], cloud.xyz[in_image], SIZE))
    report("check units", partial(check_units, cloud, camera))
    report("check the extrinsic", partial(check_extrinsic, cloud, camera, SIZE, scan))


if __name__ == "__main__":
    main()
