"""The feature cache. An entry's name is a hash of all that went into it, so it is never stale, only unused."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from jointseg.graph import EDGE_KINDS, NODE_KINDS, Graph, Membership, Part
from jointseg.io.atomic import atomic_path
from jointseg.patches import Taps
from jointseg.scoring.targets import Targets

# The code between a decoded frame and an entry.
_SOURCES = (
    "*.py",
    "kernels/*.py",
    "geometry/*.py",
    "superpixels/*.py",
    "features/*.py",
    "scoring/targets.py",
    "training/cache.py",
)


def content_key(*values: Any) -> str:
    """A hash of tensors, dataclasses and plain values, and of the code that turns them into an entry."""
    digest = hashlib.sha256(_code_version())

    def add(value: Any) -> None:
        if isinstance(value, Tensor):
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(value.cpu().contiguous().numpy().data)
        elif is_dataclass(value):
            for field in fields(value):
                if field.name != "source":  # where a file lies changes nothing
                    add(getattr(value, field.name))
        else:
            digest.update(f"{value!r};".encode())

    for value in values:
        add(value)
    return digest.hexdigest()[:32]


@cache
def _code_version() -> bytes:
    package = Path(__file__).parents[1]
    code = b"".join(path.read_bytes() for pattern in _SOURCES for path in sorted(package.glob(pattern)))
    return hashlib.sha256(code + torch.__version__.encode()).digest()


class Cache:
    """A folder of entries, written atomically, which several processes may share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, key: str) -> bool:
        try:
            with safe_open(self._path(key), "pt"):
                return True
        except (OSError, SafetensorError):  # a damaged entry is made again
            return False

    def put_graph(self, key: str, graph: Graph, membership: Membership) -> None:
        tensors = {"patches": graph.patches, **vars(membership)}
        for group, parts in (("nodes", graph.nodes), ("edges", graph.edges)):
            for kind, part in parts.items():
                tensors |= {f"{group}.{kind}.index": part.index, f"{group}.{kind}.features": part.features}
                if part.taps:
                    tensors |= {f"{group}.{kind}.{name}": value for name, value in part.taps._asdict().items()}
        self._write(key, tensors, {"sizes": json.dumps([graph.offsets, graph.image_widths])})

    def graph(self, key: str) -> Graph:
        with safe_open(self._path(key), "pt") as file:
            names = set(file.keys())

            def part(name: str) -> Part:
                taps = [file.get_tensor(f"{name}.{each}") for each in Taps._fields if f"{name}.{each}" in names]
                index, features = file.get_tensor(f"{name}.index"), file.get_tensor(f"{name}.features")
                return Part(index, features, Taps(*taps) if taps else None)

            nodes, edges = (
                {kind: part(f"{group}.{kind}") for kind in kinds if f"{group}.{kind}.index" in names}
                for group, kinds in (("nodes", NODE_KINDS), ("edges", EDGE_KINDS))
            )
            offsets, widths = json.loads(file.metadata()["sizes"])
            return Graph(nodes, edges, offsets, tuple(widths), file.get_tensor("patches"))

    def membership(self, key: str) -> Membership:
        return Membership(*self._read(key, Membership))

    def put_targets(self, key: str, targets: Targets) -> None:
        self._write(key, vars(targets), {})

    def targets(self, key: str) -> Targets:
        return Targets(*self._read(key, Targets))

    def _read(self, key: str, kind: type) -> list[Tensor]:
        with safe_open(self._path(key), "pt") as file:
            return [file.get_tensor(field.name) for field in fields(kind)]

    def _write(self, key: str, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
        with atomic_path(self._path(key)) as partial:
            partial.write_bytes(save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata))

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"
