"""The LightningModule. It trains a model for frames with a scan and one for frames without, side by side."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from jointseg.errors import InputError
from jointseg.model import Trained
from jointseg.settings import Settings
from jointseg.training.data import Frames
from jointseg.training.learner import Learner
from jointseg.training.store import common_intensity

WARM_UP = 0.1  # share of the steps
UNARY_SHARE = 2 / 3  # of the steps, where the rest train a learned graph on the finished unaries
CLASS_WEIGHT_DECAY = 1.0


class Training(LightningModule):
    def __init__(self, settings: Settings, data: Frames, seed: int) -> None:
        """The two models share no weights. They only take their steps together."""
        super().__init__()
        self.settings, self.data, self.seed = settings, data, seed
        self.intensity_level = common_intensity(data.training, settings.features)
        torch.manual_seed(seed)
        self.learners: Any = nn.ModuleDict({"2d": Learner(settings, data, with_scan=False)})
        if any(entry.has_scan for entry in data.training):
            self.learners["2d+3d"] = Learner(settings, data, with_scan=True)

    @property
    def trained(self) -> Trained:
        models = {name: learner.model for name, learner in self.learners.items()}
        features = replace(self.settings.features, intensity=self.intensity_level is not None)
        store = self.data.store
        signature = store.extract.backbone.signature if store.extract.backbone else None
        had_masks = any(entry.has_mask for entry in self.data.training)
        settings = replace(self.settings, features=features)
        return Trained(settings, store.classes, models, had_masks, self.intensity_level, signature)

    def on_train_epoch_start(self) -> None:
        # So that a resumed run draws the same nodes as one that was never stopped.
        torch.manual_seed(hash((self.seed, self.current_epoch, self.global_rank)))

    def training_step(self, positions: list[int], _index: int) -> Tensor:
        losses = {}
        for name, learner in self.learners.items():
            if self.global_step < self.unary_steps:
                losses[f"loss/{name}"] = learner.unary_loss()
            else:
                losses[f"loss/{name}+graph"] = learner.graph_loss(positions)
        total = torch.stack(list(losses.values())).sum()
        # Logging costs as much as a linear model's step, so it is skipped where Lightning would drop it anyway.
        if (self.global_step + 1) % max(self.trainer.log_every_n_steps, 1) == 0:  # type: ignore[attr-defined]
            self.log_dict(losses, batch_size=1)
            self.log("loss", total, prog_bar=True, batch_size=1)
        return total

    def on_before_optimizer_step(self, _optimizer: Any) -> None:
        for learner in self.learners.values():
            if learned := [each for each in learner.graph_parameters() if each.grad is not None]:
                nn.utils.clip_grad_norm_(learned, 1.0, foreach=True)  # a frame full of a rare class would jolt them

    def configure_optimizers(self) -> OptimizerLRScheduler:
        self.steps = self.trainer.estimated_stepping_batches
        if not 0 <= self.steps < math.inf:
            raise InputError("the learning rate falls towards a known end, so set trainer.max_epochs or max_steps")
        learned = self.settings.crf.pairwise == "learned"
        self.unary_steps = math.ceil(self.steps * UNARY_SHARE) if learned else self.steps
        first, last = (0, self.unary_steps), (self.unary_steps, self.steps)
        unary, learners = self.settings.unary, self.learners.values()
        of_images, of_voxels = (
            [each for learner in learners for kind in kinds for each in learner.classifier_parameters(kind)]
            for kinds in (("regions", "seen_voxels"), ("voxels",))
        )
        voxel_rate = unary.learning_rate if unary.voxel_learning_rate is None else unary.voxel_learning_rate
        voxel_decay = unary.weight_decay if unary.voxel_weight_decay is None else unary.voxel_weight_decay
        of_classes = [each for learner in learners for each in learner.class_parameters()]
        shared = [each for learner in learners for each in learner.graph_parameters() if each not in set(of_classes)]
        groups, schedules = [], []
        for parameters, rate, decay, phase in (
            (of_images, unary.learning_rate, unary.weight_decay, first),
            (of_voxels, voxel_rate, voxel_decay, first),
            (shared, self.settings.crf.learning_rate, 0.0, last),
            (of_classes, self.settings.crf.class_learning_rate, CLASS_WEIGHT_DECAY, last),
        ):
            for are_weights in (True, False):  # biases do not decay
                chosen = [each for each in parameters if (each.dim() > 1) == are_weights]
                groups.append({"params": chosen, "lr": rate, "weight_decay": decay * are_weights})
                schedules.append(_schedule(*phase))
        optimizer = torch.optim.AdamW(groups, fused=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedules)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["jointseg"] = self._identity()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for key, value in self._identity().items():
            if checkpoint.get("jointseg", {}).get(key) != value:
                raise InputError(
                    f"{self.trainer.ckpt_path}: the checkpoint was made with other {key}; "
                    "resume with the first run's flags, or with --config and the config.yaml that it wrote"
                )

    def _identity(self) -> dict[str, Any]:
        frames = [entry.targets_key for entry in self.data.training]
        return {"settings": asdict(self.settings), "frames or labels": frames, "folds": self.data.inner_fold}


def _schedule(first: float, last: float) -> Callable[[int], float]:
    """The factor on the learning rate: from step `first` up in a line, then down a cosine to 0 at step `last`."""

    def factor(step: int) -> float:
        progress = (step + 0.5 - first) / max(last - first, 1)
        if progress < WARM_UP:
            return max(progress / WARM_UP, 0)
        return (1 + math.cos(math.pi * min((progress - WARM_UP) / (1 - WARM_UP), 1))) / 2

    return factor
