"""model.safetensors: weights, with everything else as JSON in its metadata. Nothing in it is code."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from jointseg.classes import Class, Classes
from jointseg.errors import InputError
from jointseg.io.atomic import atomic_path
from jointseg.model.network import Model, Shape
from jointseg.model.trained import Trained
from jointseg.settings import Settings, from_plain

FORMAT_VERSION = 1
KEY = "jointseg"
FACTS = ("had_masks", "intensity_level", "backbone_signature")


def write_model(path: Path, trained: Trained) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(trained.settings),
        "classes": asdict(trained.classes),
        "shapes": {name: asdict(model.shape) for name, model in trained.models.items()},
        **{fact: getattr(trained, fact) for fact in FACTS},
    }
    tensors = {key: value.cpu().contiguous() for key, value in nn.ModuleDict(trained.models).state_dict().items()}
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, {KEY: json.dumps(description)}))


def read_model(path: Path) -> Trained:
    fix = "give the model.safetensors that training wrote"
    if not path.is_file():
        raise InputError(f"{path}: there is no such file; {fix}")
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[KEY])
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        version = int(description["format_version"])
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: this is not a jointseg model, or it is cut short; {fix}") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: the model has format version {version}, which needs a newer jointseg; upgrade it")
    try:
        settings = from_plain(Settings, description["settings"])
        members = description["classes"]["members"]
        classes = Classes(
            tuple(Class(each["name"], tuple(each["ids"]), tuple(each["colour"])) for each in members),
            description["classes"]["void_id"],
        )
        models = {name: Model(settings, Shape(**shape)) for name, shape in description["shapes"].items()}
        nn.ModuleDict(models).load_state_dict(tensors)
        return Trained(settings, classes, models, **{fact: description[fact] for fact in FACTS})
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: the model is damaged, or from a newer jointseg ({error}); {fix}") from error
