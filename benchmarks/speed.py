"""The stock pipeline and ours, stage by stage and from frame to labels, on the GPU if there is one.

    python -m benchmarks.speed MODEL... [--root DIR] [--frames N]

Without --root the frames are synthetic streets of KITTI's size. Any trained model of a preset times that preset.
"""

import argparse
from statistics import median

import numpy as np
import pgeof
import torch

from benchmarks import stock
from benchmarks.timing import hardware, machine_limits, milliseconds
from jointseg import Frame, Segmenter, open_dataset
from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.features import colour, gabor, glcm, gradient
from jointseg.features.points import NEIGHBOURS, point_features
from jointseg.geometry.scan import prepare_scan
from jointseg.kernels import serial_torch
from jointseg.owners import Owners
from jointseg.precision import fastest_precision
from jointseg.superpixels import adjacency, quickshift
from jointseg.superpixels.colour_spaces import to_colours, to_colours_fused
from jointseg.superpixels.regions import Regions, Runs


def our_stages(frames: list[Frame], device: torch.device) -> dict[str, float]:
    """Milliseconds, under the names of the stock stages. Superpixels include the conversion to Lab and Luv."""
    images = [frame.image.to(device) for frame in frames]
    if device.type == "cpu":
        inputs = [(to_colours_fused(image), Runs.from_map(quickshift(image).int())) for image in images]
        stages = [colour.colour_features_fused, gabor.gabor_features_fused, gradient.gradient_features_fused]
        stages += [glcm.glcm_features_fused, adjacency.adjacency_fused]
    else:
        inputs = [(to_colours(image[None]), Regions.from_maps(quickshift(image[None]).int())) for image in images]
        stages = [colour.colour_features, gabor.gabor_features, gradient.gradient_features]
        stages += [glcm.glcm_features, adjacency.adjacency]
    planes = {"colour": None, "gabor": "grey", "gradient": "grey", "glcm": "grey", "adjacency": "lab"}
    with serial_torch():
        times = {"superpixels": milliseconds(quickshift, images)}
        for (name, plane), stage in zip(planes.items(), stages, strict=True):
            arguments = [(getattr(colours, plane) if plane else colours, regions) for colours, regions in inputs]
            times[name] = milliseconds(lambda pair, stage=stage: stage(*pair), arguments)
        times["points"] = milliseconds(lambda frame: point_features(*_points_in_view(frame, device)), frames)
    return times


def floors(frame: Frame, device: torch.device) -> dict[str, float]:
    """Each stage's least milliseconds: its operations at the rate of a matrix product, or its bytes at a copy's."""
    bytes_rate, operations_rate = machine_limits(device)
    pixels, points = frame.image[0].numel(), len(_points_in_view(frame, device)[0])
    work = {  # operations, bytes
        "superpixels": (pixels * 84 * 20, pixels * 28),  # half of a 13 x 13 window; a distance and an exp for each pair
        "colour": (pixels * 12, pixels * 19),
        "gabor": (pixels * 4 * 2 * 2 * 2 * 13 * 4 / 3, pixels * 8),  # 4 angles, complex, separable, 13 taps, a pyramid
        "gradient": (pixels * 20, pixels * 8),
        "glcm": (pixels * 8, pixels * 8),
        "adjacency": (pixels * 2, pixels * 4),
        "points": (points * NEIGHBOURS * (8 + 12), points * NEIGHBOURS * 4),  # a distance and the moments of each
    }
    return {name: max(operations / operations_rate, size / bytes_rate) for name, (operations, size) in work.items()}


def _points_in_view(frame: Frame, device: torch.device) -> tuple[torch.Tensor, Owners]:
    scan = prepare_scan([(frame.cloud, frame.camera)], frame.size, False, device)
    return scan.xyz, scan.owners


def _pgeof(xyz: np.ndarray) -> None:
    neighbours, _ = pgeof.knn_search(xyz, xyz, NEIGHBOURS)
    pgeof.compute_features(xyz, neighbours.ravel(), np.arange(len(xyz) + 1, dtype=np.uint32) * NEIGHBOURS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--root")
    parser.add_argument("--frames", type=int, default=10)
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dataset = (
        open_dataset(options.root) if options.root else SyntheticStreets(size=(375, 1242), beams=64, azimuth_steps=1800)
    )
    frames = dataset[:: max(1, len(dataset) // options.frames)][: options.frames]
    print(f"{hardware(device)}; medians over {len(frames)} frames, in ms")

    graphs = [stock.extract(frame) for frame in frames]
    theirs = {name: 1000 * median(graph.seconds[name] for graph in graphs) for name in graphs[0].seconds}
    targets = [stock.majority_labels(*pair, dataset.classes) for pair in zip(graphs, frames, strict=True)]
    classifier = stock.fit(graphs, targets, len(dataset.classes))
    total = sum(theirs.values()) + milliseconds(lambda graph: stock.label(classifier, graph)[graph.regions], graphs)

    least = floors(frames[0], device)
    print(f"{'stage':14}{'stock':>9}{'ours':>9}{'ratio':>9}{'ours/floor':>12}")
    for name, ours in our_stages(frames, device).items():
        print(f"{name:14}{theirs[name]:9.1f}{ours:9.1f}{theirs[name] / ours:9.1f}{ours / least[name]:12.0f}")
    clouds = [_points_in_view(frame, device) for frame in frames]
    peer = milliseconds(_pgeof, [xyz.cpu().numpy() for xyz, _ in clouds])
    with serial_torch():
        ours = milliseconds(lambda cloud: point_features(*cloud), clouds)
    print(f"point features alone: {ours:.1f} against pgeof's {peer:.1f}")

    print(f"frame to labels: stock {total:.0f}")
    for path in options.models:
        segmenter = Segmenter.load(path, device)
        backbone = segmenter.extract.backbone
        own = frames[:3] if backbone and device.type == "cpu" else frames * 2
        one = milliseconds(segmenter.predict, own)
        print(f"{path}: {one:.1f} ({total / one:.1f} times as fast)", end="")
        if backbone:
            inputs = [backbone.prepare(frame.image[None].to(device)) for frame in own]
            with torch.no_grad(), fastest_precision(device):
                print(f", {one / milliseconds(backbone.network, inputs):.2f} times its backbone", end="")
        if device.type == "cuda" or not backbone:
            print(f"; {milliseconds(segmenter.predict, [own]) / len(own):.1f} in a batch of {len(own)}", end="")
        if device.type == "cuda":
            pairs = zip(segmenter.predict(frames), Segmenter.load(path, "cpu").predict(frames), strict=True)
            same = [float((gpu.labels.cpu() == cpu.labels).float().mean()) for gpu, cpu in pairs]
            print(f"; agrees with the CPU on {sum(same) / len(same):.2%} of pixels", end="")
        print()


if __name__ == "__main__":
    main()
