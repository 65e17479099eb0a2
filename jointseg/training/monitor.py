"""Scores and pictures while training."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor

from jointseg.scoring.drawing import stack
from jointseg.scoring.metrics import Tally, add_up, scores
from jointseg.scoring.panels import draw_panels
from jointseg.segmenter import paint
from jointseg.training.module import Training
from jointseg.workers import is_first, sharded

FRAMES_PER_EPOCH = 8


class Monitor(Callback):
    """Gives TensorBoard scores per class and an example segmentation after each epoch."""

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, Training)
        boards = [logger.experiment for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        if not boards:
            return
        found = inner_scores(module, FRAMES_PER_EPOCH)
        if is_first():
            picture = example_picture(module)
            for board in boards:
                board.add_image("example", picture, trainer.global_step)
                for tag, value in _scalars(found):
                    board.add_scalar(tag, value, trainer.global_step)


@torch.no_grad()
def inner_scores(module: Training, most_frames: int) -> dict[str, dict[str, Any]]:
    """Scores of the fullest model by kind, on training frames, each through the classifiers that did not see it."""
    learner = list(module.learners.values())[-1]
    store = module.data.store

    def count(share: Sequence[int]) -> Iterator[dict[str, Tally]]:
        for position in share:
            graph, _, fold = learner.example(position, learner.device)
            log_marginals = learner.model.infer(graph, learner.held_out_logits(graph, fold))
            targets = store.cache.targets(module.data.training[position].targets_key)
            yield targets.tallies(*learner.model.decide(graph, log_marginals))

    totals = add_up(sharded(count, learner.spread_positions(most_frames)))
    return {kind: scores(total, store.classes.names) for kind, total in totals.items()}


def example_picture(module: Training) -> Tensor:
    """(3, H, W) uint8: the first training frame, as the model now labels it."""
    store, entry = module.data.store, module.data.training[0]
    graph, membership = store.extracted(entry)
    prediction = paint(module.trained.label([(graph, membership)])[0], membership, store.classes)
    return stack(draw_panels(store.dataset[entry.index], {"Prediction": prediction}, store.classes))


def _scalars(found: dict[str, dict[str, Any]]) -> Iterator[tuple[str, float]]:
    for kind, own in found.items():
        yield from ((f"{kind}/{key}", own[key]) for key in ("accuracy", "mean_iou"))
        for name, entry in own["per_class"].items():
            if entry["support"]:
                yield from ((f"{kind}_{key}/{name}", entry[key]) for key in ("iou", "f1"))
