"""What `train` and `evaluate` share: LightningCLI with presets, and a Trainer for each fit."""

import logging
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from jointseg.classes import Classes
from jointseg.cli import COMMANDS
from jointseg.errors import InputError
from jointseg.extraction import Extractor
from jointseg.io.atomic import atomic_path
from jointseg.io.text import read_yaml
from jointseg.pooling import pooling_backend
from jointseg.scoring.folds import class_warnings
from jointseg.settings import PRESETS, Settings
from jointseg.training.data import Frames
from jointseg.training.fit import fit
from jointseg.training.module import Training
from jointseg.training.store import common_intensity
from jointseg.workers import is_first

PRESET_FOLDER = Path(__file__).parents[1] / "configs"
TRAINER_DEFAULTS = {"devices": 1, "log_every_n_steps": 10, "enable_model_summary": False}
EPOCHS = {"contrast": 6, "learned": 9}  # six for the unaries in either case
PRECISIONS = ("32-true", "bf16-mixed")


class Experiment(LightningCLI):
    """Flags override --config files, which override the preset, in whatever order they are typed."""

    def __init__(self, command: str, arguments: list[str]) -> None:
        self.command = command
        _quieten_lightning()
        super().__init__(
            Training,
            Frames,
            save_config_callback=None,
            seed_everything_default=0,
            parser_kwargs={"prog": f"jointseg {command}", "description": COMMANDS[command]},
            args=arguments,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--preset", choices=PRESETS, default=PRESETS[0], help="The settings to start from.")
        parser.add_argument("--out", type=str, default=f"runs/{self.command}", help="Folder for the results.")
        parser.add_argument("--ckpt_path", type=str | None, help="A file in OUT/checkpoints, to resume from.")
        parser.add_argument("--weights", type=str | None, help="evaluate: score this model, and train nothing.")
        parser.add_argument("--backbone", type=str | None, help="With --weights: the folder that holds its backbone.")
        parser.add_lightning_class_args(Frames, "data")
        parser.add_class_arguments(Settings, "model")
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        first = ArgumentParser(parser.prog, add_help=False, allow_abbrev=False)
        first.add_argument("--preset", choices=PRESETS)
        first.add_argument("-c", "--config", action="append", default=[])
        known, flags = first.parse_known_args(args)
        named = [_preset_in(Path(path)) for path in known.config]
        preset = next(name for name in (known.preset, *reversed(named), PRESETS[0]) if name)
        files = [f"--config={path}" for path in (PRESET_FOLDER / f"{preset}.yaml", *known.config)]
        self.config_files = [Path(path).resolve() for path in known.config]
        self.config = parser.parse_args([*files, f"--preset={preset}", *flags])
        trainer = self.config["trainer"]
        if trainer["max_epochs"] is None and trainer["max_steps"] == -1:
            trainer["max_epochs"] = EPOCHS[self.config["model.crf.pairwise"]]
        if trainer["accelerator"] == "auto" and torch.backends.mps.is_available():
            trainer["accelerator"] = "cpu"  # Apple's GPU lacks float64
        if self.config["backbone"] and not self.config["weights"]:
            raise InputError("--backbone goes with --weights; to train with another, use --model.features.backbone")

    def instantiate_classes(self) -> None:
        # The module is made for each fit, once its training frames are known.
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:
            raise InputError(str(error)) from error
        self.data: Frames = self.config_init["data"]
        self.settings: Settings = self.config_init["model"]
        self.seed = torch.initial_seed()
        self.out = Path(self.config["out"]).expanduser()
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"{self.out}: --out is a file; give a folder")
        try:
            self.trainer = self.instantiate_trainer(logger=False, enable_checkpointing=False, callbacks=[])
        except (MisconfigurationException, ValueError) as error:
            raise InputError(f"--trainer: {error}") from error
        if self.trainer.precision not in PRECISIONS or self.trainer.strategy.root_device.type not in ("cpu", "cuda"):
            raise InputError(f"--trainer: use the cpu or cuda accelerator, at a precision of {' or '.join(PRECISIONS)}")

    @contextmanager
    def launched(self) -> Iterator[torch.device]:
        """Start the other processes, if any, before the features are extracted. Yields this one's device."""
        strategy = self.trainer.strategy
        if strategy.launcher is not None:
            if strategy.launcher.__class__.__name__ != "_SubprocessScriptLauncher":
                raise InputError("this --trainer.strategy is not supported; use ddp, or leave it out")
            strategy.launcher.launch(lambda: None, trainer=self.trainer)
        strategy.setup_environment()
        try:
            with pooling_backend(self.settings.pooling):
                yield strategy.root_device
        except SIGTERMException:  # which would exit with 0
            sys.exit(143)

    def extract(self, classes: Classes, device: torch.device) -> list[str]:
        """Fill the cache and check the frames together, before anything is written. Prints and returns warnings."""
        data = self.data
        data.extract(Extractor(self.settings.features, device), classes)
        common_intensity(data.store.entries, self.settings.features)
        shares = torch.stack([entry.class_shares for entry in data.store.entries])
        warn(found := class_warnings(shares, data.folds, classes) + data.store.warnings)
        return found

    def fit(self, positions: Sequence[int], name: str, resume: Path | None, *callbacks: Callback) -> Training:
        """Train with a new Trainer, whose checkpoint is OUT/checkpoints/<name>.ckpt."""
        given = self.config_init["trainer"]
        own = given["callbacks"] or []
        options: dict[str, Any] = {"callbacks": [*(own if isinstance(own, list) else [own]), *callbacks]}
        if given["logger"] in (None, True):
            options["logger"] = TensorBoardLogger(self.out / "tensorboard", "" if name == "last" else name)
        has_own = any(isinstance(callback, ModelCheckpoint) for callback in options["callbacks"])
        if given["enable_checkpointing"] is not False and not has_own:
            options["callbacks"].append(ModelCheckpoint(self.out / "checkpoints", name, enable_version_counter=False))
        if self.trainer.world_size > 1 and given["strategy"] in ("auto", "ddp"):
            options["strategy"] = "ddp_find_unused_parameters_true"  # the graph's weights join in late
        if resume is None:  # a resumed run may yet be refused, and has a config.yaml already
            self._save_config()
        return fit(self.instantiate_trainer(**options), self.settings, self.data, positions, self.seed, resume)

    def _save_config(self) -> None:
        path = self.out / ("config.yaml" if self.command == "train" else "evaluation_config.yaml")
        if is_first() and path.resolve() not in self.config_files:  # never over the user's own file
            with atomic_path(path) as partial:
                partial.write_text(self.parser.dump(self.config, skip_unset=False), encoding="utf-8")


def warn(messages: list[str]) -> None:
    for message in messages if is_first() else []:
        print(f"warning: {message}", file=sys.stderr)


def _preset_in(path: Path) -> str | None:
    content = read_yaml(path)
    preset = content.get("preset") if isinstance(content, dict) else None
    if preset not in (None, *PRESETS):
        raise InputError(f"{path}: there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    return preset


def _quieten_lightning() -> None:
    """Drop notices that would be repeated for every fold, and advice that does not apply."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
    warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
