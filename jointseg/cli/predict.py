"""`jointseg predict`. On one device it does not import Lightning."""

import os
from argparse import ArgumentParser
from pathlib import Path

from jointseg.cli import COMMANDS


def main(arguments: list[str]) -> None:
    parser = ArgumentParser("jointseg predict", description=COMMANDS["predict"])
    add = parser.add_argument
    add("--weights", required=True, help="a model.safetensors")
    add("--data.root", dest="root", help="the folder to label (default: the synthetic streets)")
    add("--out", type=Path, default="runs/predict", help="gets labels/ and points/ (default: %(default)s)")
    add("--point_format", nargs="+", default=["label"], choices=["label", "ply", "las", "laz"], help="default: label")
    add(
        "--confidence",
        nargs="?",
        const="true",
        default="false",
        choices=["true", "false"],
        help="also write confidence/, for pixels and points",
    )
    add("--backbone", help="the folder that now holds the model's backbone")
    add("--data.batch_size", dest="batch_size", type=int, help="frames at once on a GPU (default: 32)")
    add("--trainer.accelerator", dest="accelerator", default="auto", choices=["auto", "cpu", "gpu", "cuda"])
    add("--trainer.devices", dest="devices", type=int, default=1, help="processes on each node, which share the frames")
    add("--trainer.num_nodes", dest="num_nodes", type=int, default=1)
    options = parser.parse_args(arguments)
    if min(options.devices, options.num_nodes, 1 if options.batch_size is None else options.batch_size) < 1:
        parser.error("the batch size and the numbers of devices and nodes must be at least 1")

    # Torch's idle threads would spin on the cores that the kernels, the reader and the writer need.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import torch

    from jointseg.datasets import open_dataset
    from jointseg.errors import InputError
    from jointseg.labelling import Outputs, label_dataset
    from jointseg.segmenter import Segmenter

    if options.accelerator in ("gpu", "cuda") and not torch.cuda.is_available():
        raise InputError("--trainer.accelerator asks for a GPU, but torch finds none; leave it out to use the CPU")
    device = torch.device("cuda" if options.accelerator != "cpu" and torch.cuda.is_available() else "cpu")
    if options.devices * options.num_nodes > 1:
        from lightning import Fabric

        fabric = Fabric(accelerator=device.type, devices=options.devices, num_nodes=options.num_nodes)
        fabric.launch()
        device = fabric.device
    segmenter = Segmenter.load(options.weights, device, options.backbone)
    outputs = Outputs(options.out, options.point_format, options.confidence == "true")
    if options.batch_size and device.type == "cuda":
        segmenter.batch_size = options.batch_size
    label_dataset(segmenter, open_dataset(options.root, labels=False), outputs)
