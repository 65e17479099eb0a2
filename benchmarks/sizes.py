"""How `Segmenter.predict` grows with pixels and points, on synthetic streets.

python -m benchmarks.sizes MODEL [--scans SEMANTICKITTI]
"""

import argparse
from dataclasses import replace

from benchmarks.timing import hardware, milliseconds
from jointseg import Frame, Segmenter, open_dataset
from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.geometry.cloud import PointCloud

IMAGE_SIZES = [(360, 480), (375, 1242), (950, 1265), (1200, 1920), (3000, 4000)]
SCANNERS = [(16, 200), (32, 640), (64, 2000), (128, 1600), (256, 8000)]  # beams, and steps in a turn


def only_in_view(frame: Frame) -> Frame:
    rows = frame.camera.project(frame.cloud.xyz, frame.size).in_image
    return replace(frame, cloud=PointCloud(frame.cloud.xyz[rows], frame.cloud.intensity[rows]), point_labels=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--scans", help="also time these real scans whole, against only their points in view")
    options = parser.parse_args()
    segmenter = Segmenter.load(options.model)
    features = segmenter.trained.settings.features
    working = features.working_megapixels
    print(f"{hardware(segmenter.device)}; ms")

    for size in IMAGE_SIZES:
        frames = [SyntheticStreets(seed=1, size=size)[0]] * 3
        features.working_megapixels = None
        full = milliseconds(segmenter.predict, frames[: 1 if size == IMAGE_SIZES[-1] else 3])
        features.working_megapixels = working
        print(
            f"{size[1]}x{size[0]}: {milliseconds(segmenter.predict, frames):.0f}, and {full:.0f} with no working size"
        )
    for beams, steps in SCANNERS:
        frames = [SyntheticStreets(seed=1, size=IMAGE_SIZES[1], beams=beams, azimuth_steps=steps)[0]] * 3
        print(f"{len(frames[0].cloud):,} points: {milliseconds(segmenter.predict, frames):.0f}")
    if options.scans:
        frames = open_dataset(options.scans, labels=False)[:18]
        whole, part = (milliseconds(segmenter.predict, each) for each in (frames, [*map(only_in_view, frames)]))
        print(f"whole scans: {whole:.0f}, which is {whole / part:.2f} times the {part:.0f} of their points in view")


if __name__ == "__main__":
    main()
