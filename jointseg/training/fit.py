"""Fitting on some of the frames, from start or checkpoint to tuned models."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import torch
from lightning import Trainer

from jointseg.errors import InputError
from jointseg.settings import Settings
from jointseg.training.data import Frames
from jointseg.training.module import Training
from jointseg.training.tuning import tune


def fit(
    trainer: Trainer, settings: Settings, data: Frames, positions: Sequence[int], seed: int, resume: Path | None = None
) -> Training:
    """Train on the frames at `positions` in the store. Nothing that is fitted here sees any other."""
    if resume is not None:
        _check_checkpoint(resume)
    data.train_on(positions, settings.inner_folds)
    module = Training(settings, data, seed)
    trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
    module.to(trainer.strategy.root_device)  # Lightning leaves it on the CPU
    for learner in module.learners.values():
        learner.samples.clear()
        tune(learner)
    return module


def _check_checkpoint(path: Path) -> None:
    try:
        known = "jointseg" in torch.load(path, map_location="meta", weights_only=True)
    except (OSError, RuntimeError, EOFError, TypeError, KeyError, IndexError, ValueError, pickle.UnpicklingError):
        known = False
    if not known:
        raise InputError(f"{path}: this is missing or is not a jointseg checkpoint; give a file from OUT/checkpoints")
