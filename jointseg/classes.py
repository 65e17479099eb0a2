"""Class names, ids and colours.

Files, frames and predictions hold the dataset's own *ids*. Models and scores count in *indices*:
0 to K - 1 for the classes in order, and K for void.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from jointseg.errors import InputError

MAX_ID = 65535
Colour = tuple[int, int, int]
VOID_COLOUR: Colour = (0, 0, 0)


@dataclass(frozen=True)
class Class:
    name: str
    ids: tuple[int, ...]  # every id that means this class; predictions are written as the first
    colour: Colour


@dataclass(frozen=True)
class Classes:
    """A dataset's classes. Any id that belongs to none of them is void."""

    members: tuple[Class, ...]
    void_id: int  # written where there is no class to give

    def __len__(self) -> int:
        return len(self.members)

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def ids(self) -> Tensor:
        """(K + 1,) the id to write for each index."""
        return torch.tensor([*(member.ids[0] for member in self.members), self.void_id], dtype=torch.int32)

    @property
    def colours(self) -> Tensor:
        """(K + 1, 3) RGB for each index."""
        return torch.tensor([*(member.colour for member in self.members), VOID_COLOUR], dtype=torch.uint8)

    def indices(self, ids: Tensor) -> Tensor:
        """The index of each id, in the same shape."""
        table = torch.full((MAX_ID + 1,), len(self))
        for index, member in enumerate(self.members):
            table[list(member.ids)] = index
        return table.to(ids.device).index_select(0, ids.flatten().int()).view(ids.shape)

    def without(self, names: Collection[str]) -> "Classes":
        """These classes, with the named ones merged into void."""
        if unknown := sorted(set(names) - set(self.names)):
            raise InputError(f"there is no class named {unknown[0]!r}; choose from {', '.join(self.names)}")
        return replace(self, members=tuple(member for member in self.members if member.name not in names))
