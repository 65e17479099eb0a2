"""Class scores of single nodes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from jointseg.model.whitening import Whitening
from jointseg.patches import NodeFeatures


class Unary(nn.Module):
    """Logits from whitened features: a linear softmax layer, after one hidden layer if `hidden` is not 0."""

    def __init__(self, width: int, patch_width: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.whitening = Whitening(width, patch_width)
        self.first = nn.Linear(width + patch_width, hidden or labels)
        self.rest = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(hidden, labels)) if hidden else nn.Sequential()

    @torch.no_grad()
    def start_at(self, prior: Tensor) -> None:
        """Begin near the (K,) class shares, which Adam would take long to reach."""
        last = self.rest[-1] if len(self.rest) else self.first
        assert isinstance(last, nn.Linear)
        last.weight.mul_(0.1)
        last.bias.copy_((prior + 1e-5).log())

    def forward(self, features: NodeFeatures) -> Tensor:
        """(n, K) logits of a frame's nodes."""
        return self.rest(features.linear(*self.whitening.folded_into(self.first.weight, self.first.bias)))

    def of_rows(self, rows: Tensor) -> Tensor:
        """The same for (n, C) rows of features. Being centred first, they may be multiplied in bfloat16."""
        return self.rest(linear(rows - self.whitening.mean, self.whitening.fold(self.first.weight), self.first.bias))


class Refinement(nn.Module):
    """The part of a unary that is trained through inference: what it should say, given that its neighbours speak."""

    STEP = 0.1  # slows the weights, of which there are many more than of anything else in the graph

    def __init__(self, width: int, labels: int) -> None:
        """With a width of 0, it only scales and shifts the logits."""
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(-0.5))
        self.weight = nn.Parameter(torch.zeros(labels, width))
        self.bias = nn.Parameter(torch.zeros(labels))

    def forward(self, logits: Tensor, features: NodeFeatures, whitening: Whitening) -> Tensor:
        correction: Tensor = self.bias
        if self.weight.numel():
            correction = features.linear(*whitening.folded_into(self.weight * self.STEP, self.bias))
        return logits * self.log_scale.exp() + correction
