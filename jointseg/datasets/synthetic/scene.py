"""What a scene is made of. Its x runs along the street, y to the left and z up from the road, in metres."""

from collections.abc import Sequence
from dataclasses import dataclass

from jointseg.classes import Class, Classes

Vector = tuple[float, float, float]

CLASSES = Classes(  # with the ids and colours that Cityscapes made familiar
    (
        Class("road", (7,), (128, 64, 128)),
        Class("sidewalk", (8,), (244, 35, 232)),
        Class("building", (11,), (70, 70, 70)),
        Class("wall", (12,), (102, 102, 156)),
        Class("pole", (17,), (153, 153, 153)),
        Class("traffic sign", (20,), (220, 220, 0)),
        Class("vegetation", (21,), (107, 142, 35)),
        Class("terrain", (22,), (152, 251, 152)),
        Class("sky", (23,), (70, 130, 180)),
        Class("person", (24,), (220, 20, 60)),
        Class("car", (26,), (0, 0, 142)),
    ),
    void_id=0,
)
ID_OF = {member.name: member.ids[0] for member in CLASSES.members} | {"void": CLASSES.void_id}

UPRIGHT_CYLINDER: Vector = (1, 1, 0)
ELLIPSOID: Vector = (1, 1, 1)


@dataclass(frozen=True)
class Look:
    """A surface: a mottled colour, with a grid of insets that serve as windows, slabs, bricks or dashes."""

    colour: Vector = (0.6, 0.6, 0.6)  # RGB in [0, 1]
    mottle: float = 0.1  # strength of the blotches
    mottle_size: float = 0.3  # metres
    inset_colour: Vector = (0, 0, 0)
    inset_period: tuple[float, float] = (1, 1)  # metres across and up an upright face, or in x and y on a level one
    inset_share: tuple[float, float] = (0, 0)  # of each period
    reflectivity: float = 0.3  # for the scanner


@dataclass(frozen=True)
class Solid:
    """A box along the scene's axes, cut down to where sum(rounding * p^2) <= 1, with p from -1 to 1 across the box."""

    label: str  # a name in CLASSES, or "void"
    centre: Vector
    size: Vector
    look: Look = Look()
    rounding: Vector = (0, 0, 0)
    leaf_size: float = 0  # metres; above zero, the solid is ragged and lets some rays through


@dataclass(frozen=True)
class Scene:
    solids: Sequence[Solid]
    sun: Vector = (-0.5, 0.4, 0.75)  # towards the sun
    cloud_cover: float = 0.3  # from 0 to 1
