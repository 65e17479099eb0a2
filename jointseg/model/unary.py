"""Class scores of single nodes."""

import torch
from torch import Tensor, nn

from jointseg.model.whitening import Whitening


class Classifier(nn.Module):
    """Logits from whitened features: a linear softmax layer, after one hidden layer if `hidden` is not 0."""

    def __init__(self, width: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.first = nn.Linear(width, hidden or labels)
        self.rest = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(hidden, labels)) if hidden else nn.Sequential()

    @torch.no_grad()
    def start_at(self, prior: Tensor) -> None:
        """Begin near the (K,) class shares, which Adam would take long to reach."""
        last = self.rest[-1] if len(self.rest) else self.first
        assert isinstance(last, nn.Linear)
        last.weight.mul_(0.1)
        last.bias.copy_((prior + 1e-5).log())

    def forward(self, whitened: Tensor) -> Tensor:
        return self.rest(self.first(whitened))


class Unary(nn.Module):
    def __init__(self, width: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.whitening = Whitening(width)
        self.classifier = Classifier(width, hidden, labels)

    def forward(self, features: Tensor, stand_in: Classifier | None = None) -> Tensor:
        """(N, C) -> (N, K) logits, by `stand_in` if one is given in place of the classifier."""
        classifier = stand_in or self.classifier
        return classifier.rest(self.whitening.then(classifier.first.weight, classifier.first.bias, features))


class Refinement(nn.Module):
    """The part of a unary that is trained through inference: what it should say, given that its neighbours speak."""

    STEP = 0.1  # slows the weights, of which there are many more than of anything else in the graph

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(-0.5))
        self.weight = nn.Parameter(torch.zeros(labels, width))
        self.bias = nn.Parameter(torch.zeros(labels))

    def forward(self, logits: Tensor, features: Tensor, whitening: Whitening) -> Tensor:
        return logits * self.log_scale.exp() + whitening.then(self.weight * self.STEP, self.bias, features)
