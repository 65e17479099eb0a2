"""What a user might pick instead, on the same folds and with the same scoring. Both ignore the laser.

    python -m benchmarks.networks probe DIR       # a linear layer on frozen DINOv2-S
    python -m benchmarks.networks finetune DIR    # ResNet-18 with a small feature pyramid, from ImageNet

DIR needs pixel labels. To learn only the times, use --folds 1 and a few --steps.
"""

import argparse
from time import perf_counter

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.timing import hardware, milliseconds
from jointseg import open_dataset
from jointseg.features.backbone import Backbone
from jointseg.precision import fast_products
from jointseg.scoring.folds import assign_folds
from jointseg.scoring.metrics import add_up, scores, tally

CROP, CROPS = 320, 6
Example = tuple[Tensor, Tensor]  # what the network takes, and (H, W) class indices with void last


class Probe(nn.Module):
    """Takes (h, w, C) frozen tokens."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.BatchNorm1d(384, affine=False), nn.Linear(384, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.linear(self.norm(tokens.flatten(0, 1))).T.reshape(1, -1, *tokens.shape[:2])

    def fit(self, examples: list[Example], steps: int) -> None:
        size = self.linear.out_features + 1
        shares = [
            functional.adaptive_avg_pool2d(functional.one_hot(truth, size).permute(2, 0, 1).float(), tokens.shape[:2])
            for tokens, truth in examples
        ]
        inputs = torch.cat([tokens.flatten(0, 1) for tokens, _ in examples])
        targets = torch.cat([each[:-1].flatten(1).T for each in shares])
        targets *= (targets.sum(0) / targets.sum()).clamp(min=1e-4) ** -0.25
        for _ in descend(self, steps, 0.01):
            rows = torch.randint(len(inputs), (4096,))
            functional.cross_entropy(self.linear(self.norm(inputs[rows])), targets[rows]).backward()


class Pyramid(nn.Module):
    """Takes a (3, H, W) uint8 image, or a batch."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.body = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4))
        self.sides = nn.ModuleList(nn.Conv2d(width, 64, 1) for width in self.body.feature_info.channels())
        self.head = nn.Sequential(
            nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, classes, 1)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        images = ((images.view(-1, *images.shape[-3:]) / 255 - 0.45) / 0.226).contiguous(
            memory_format=torch.channels_last
        )
        with fast_products(images.device):
            *finer, merged = (side(level) for side, level in zip(self.sides, self.body(images), strict=True))
            for level in reversed(finer):
                merged = level + functional.interpolate(merged, level.shape[2:], mode="bilinear")
            return self.head(merged).float()

    def fit(self, examples: list[Example], steps: int) -> None:
        for _ in descend(self, steps, 1e-3):
            images, truths = zip(
                *(crop(*examples[index]) for index in torch.randint(len(examples), (CROPS,))), strict=True
            )
            logits, truth = self(torch.stack(images)), torch.stack(truths)[:, 2::4, 2::4]
            functional.cross_entropy(logits, truth, ignore_index=logits.shape[1]).backward()


def crop(image: Tensor, truth: Tensor) -> Example:
    top, left = (int(torch.randint(side - CROP + 1, ())) for side in truth.shape)
    image, truth = (each[..., top : top + CROP, left : left + CROP] for each in (image, truth))
    return (image.flip(-1), truth.flip(-1)) if torch.rand(()) < 0.5 else (image, truth)


def descend(network: nn.Module, steps: int, rate: float):
    """Yields once for each step, and applies the gradients that the caller computed."""
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps)
    for step in range(steps):
        optimizer.zero_grad()
        yield step
        optimizer.step()
        schedule.step()
    network.eval()


@torch.no_grad()
def predict(network: nn.Module, inputs: Tensor, size: torch.Size) -> Tensor:
    return functional.interpolate(network(inputs), size, mode="bilinear")[0].max(0).indices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("method", choices=["probe", "finetune"])
    parser.add_argument("root")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--folds", type=int, help="run only the first so many")
    options = parser.parse_args()
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dataset = open_dataset(options.root)
    classes, folds = dataset.classes, assign_folds(dataset, dataset.labelled)
    frames = [dataset[index] for index in dataset.labelled]
    backbone = Backbone("vit_small_patch14_dinov2.lvd142m", [-1], 1.0, device)

    def encode(image: Tensor) -> Tensor:
        return backbone(image[None].to(device))[0] if options.method == "probe" else image.to(device)

    start = perf_counter()
    examples = [(encode(frame.image), classes.indices(frame.labels).to(device)) for frame in frames]
    encoding, tallies = (perf_counter() - start) / len(frames), []
    for fold in range(options.folds or folds.count):
        network = Probe(len(classes)) if options.method == "probe" else Pyramid(len(classes))
        training, start = [each for each, own in zip(examples, folds.fold, strict=True) if own != fold], perf_counter()
        network.to(device).fit(training, options.steps)
        seconds = perf_counter() - start + encoding * len(training)
        for inputs, truth in (each for each, own in zip(examples, folds.fold, strict=True) if own == fold):
            counts, labels = (
                functional.one_hot(truth.flatten(), len(classes) + 1),
                predict(network, inputs, truth.shape),
            )
            tallies.append({"pixels": tally(counts, labels.flatten(), torch.ones(len(counts), device=device))})
    found = scores(add_up(tallies)["pixels"], classes.names)
    per_frame = milliseconds(lambda frame: predict(network, encode(frame.image), frame.size), frames[:5])
    print(f"{hardware(device)}\naccuracy {found['accuracy']:.1%}, mean IoU {found['mean_iou']:.1%}")
    print(f"{seconds:.0f} s to train a fold for {options.steps} steps, {per_frame:.0f} ms a frame")


if __name__ == "__main__":
    main()
