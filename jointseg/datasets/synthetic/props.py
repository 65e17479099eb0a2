"""The things that stand in a street, each a few solids at a given x and y."""

from dataclasses import replace
from random import Random

from jointseg.datasets.synthetic.scene import ELLIPSOID, UPRIGHT_CYLINDER, Look, Solid, Vector

AXLE: Vector = (1, 0, 1)
DISC: Vector = (0, 1, 1)
GLASS: Vector = (0.13, 0.18, 0.24)
PLASTERS = (
    (0.9, 0.84, 0.68),
    (0.88, 0.87, 0.84),
    (0.7, 0.4, 0.3),
    (0.66, 0.65, 0.62),
    (0.9, 0.72, 0.48),
    (0.66, 0.74, 0.8),
)
PAINTS = (
    (0.7, 0.1, 0.1),
    (0.12, 0.24, 0.6),
    (0.92, 0.92, 0.92),
    (0.16, 0.16, 0.18),
    (0.6, 0.62, 0.65),
    (0.85, 0.66, 0.15),
)
SKINS = ((0.9, 0.7, 0.58), (0.7, 0.5, 0.36), (0.42, 0.28, 0.2))
SIGNS = ((0.85, 0.1, 0.1), (0.1, 0.3, 0.85), (0.95, 0.75, 0.1))
STEEL = Look((0.48, 0.5, 0.52), reflectivity=0.4)
RUBBER = Look((0.07, 0.07, 0.08), reflectivity=0.05)
BARK = Look((0.36, 0.28, 0.2), mottle=0.4, mottle_size=0.08)


def vary(rng: Random, colour: Vector, amount: float = 0.12) -> Vector:
    brightness = rng.uniform(1 - amount, 1 + amount)
    red, green, blue = (channel * brightness * rng.uniform(0.98, 1.02) for channel in colour)
    return red, green, blue


def greenery(rng: Random) -> Look:
    """Lawns, hedges and trees all look like this, so only their shape tells them apart."""
    return Look(vary(rng, (0.3, 0.45, 0.18), 0.25), mottle=0.5, mottle_size=0.14, reflectivity=0.4)


def building(rng: Random, x: float, y: float, length: float, depth: float) -> list[Solid]:
    storey, storeys = rng.uniform(2.9, 3.4), rng.randint(2, 4)
    height, bay = storey * storeys, length / round(length / rng.uniform(2.2, 3.2))
    plaster = Look(vary(rng, rng.choice(PLASTERS)), mottle=0.06, reflectivity=rng.uniform(0.2, 0.45))
    share = (rng.uniform(0.35, 0.55), rng.uniform(0.4, 0.52))
    facade = replace(plaster, inset_colour=vary(rng, GLASS, 0.4), inset_period=(bay, storey), inset_share=share)
    trim = replace(plaster, colour=vary(rng, (0.55, 0.52, 0.5), 0.3))
    tiles = Look(vary(rng, (0.5, 0.26, 0.2), 0.3), mottle=0.2)
    return [
        Solid("building", (x, y, height / 2), (length, depth, height), facade),
        Solid("building", (x, y, 0.3), (length + 0.1, depth + 0.1, 0.6), trim),
        Solid("building", (x, y, storey), (length + 0.2, depth + 0.2, 0.16), trim),
        Solid("building", (x, y, height + 0.2), (length + 0.7, depth + 0.7, 0.4), tiles),
    ]


def car(rng: Random, x: float, y: float) -> list[Solid]:
    length, width, cabin = rng.uniform(3.8, 4.7), rng.uniform(1.7, 1.85), rng.uniform(0.5, 0.7)
    paint = Look(vary(rng, rng.choice(PAINTS)), mottle=0.05, reflectivity=rng.uniform(0.1, 0.4))
    glass, lamp = Look(GLASS, mottle=0.3, mottle_size=0.6, reflectivity=0.05), Look((0.9, 0.15, 0.1), reflectivity=0.8)
    solids = [
        Solid("car", (x, y, 0.6), (length, width, 0.72), paint, (0.7, 0.3, 0.3)),
        Solid("car", (x - 0.2, y, 0.9), (0.72 * length, width - 0.16, 2 * cabin), glass, (0.85, 0.25, 0.55)),
        Solid("car", (x - 0.2, y, 0.86 + cabin), (0.42 * length, width - 0.3, 0.14), paint, (0.6, 0.5, 0.3)),
        Solid("car", (x - 0.2, y, 0.85 + cabin / 2), (0.14, width - 0.15, cabin), paint),
        Solid("car", (x, y, 0.52), (length + 0.02, 0.5, 0.11), Look((0.9, 0.9, 0.85), reflectivity=0.9)),
    ]
    for side in (-1, 1):
        solids += [
            Solid("car", (x, y + side * 0.3 * width, 0.7), (length + 0.02, 0.3, 0.11), lamp),
            Solid("car", (x - 0.3 * length, y + side * (width / 2 - 0.1), 0.32), (0.64, 0.24, 0.64), RUBBER, AXLE),
            Solid("car", (x + 0.3 * length, y + side * (width / 2 - 0.1), 0.32), (0.64, 0.24, 0.64), RUBBER, AXLE),
        ]
    return solids


def tree(rng: Random, x: float, y: float) -> list[Solid]:
    height, crown, leaves = rng.uniform(4.2, 5.5), rng.uniform(2.6, 3.8), greenery(rng)
    solids = [Solid("vegetation", (x, y, height / 2), (0.32, 0.32, height), BARK, UPRIGHT_CYLINDER)]
    for _ in range(3):
        centre = (x + rng.uniform(-0.9, 0.9), y + rng.uniform(-0.9, 0.9), height + rng.uniform(-0.5, 1))
        solids.append(Solid("vegetation", centre, (crown, crown, 0.85 * crown), leaves, ELLIPSOID, leaf_size=0.18))
    return solids


def hedge(rng: Random, x: float, y: float, length: float) -> list[Solid]:
    size = (length, 1.2, 2 * rng.uniform(1, 1.8))  # half of it is underground
    return [Solid("vegetation", (x, y, 0), size, greenery(rng), (0.4, 0.6, 0.7), leaf_size=0.07)]


def street_lamp(rng: Random, x: float, y: float) -> list[Solid]:
    height, over_road = rng.uniform(5.5, 6.5), -1 if y > 0 else 1
    return [
        Solid("pole", (x, y, height / 2), (0.2, 0.2, height), STEEL, UPRIGHT_CYLINDER),
        Solid("pole", (x, y + 0.7 * over_road, height), (0.16, 1.6, 0.14), STEEL),
    ]


def traffic_sign(rng: Random, x: float, y: float) -> list[Solid]:
    height, outline = rng.uniform(2.3, 2.8), rng.choice((DISC, (0, 0.55, 0.55)))
    rim, face = Look(rng.choice(SIGNS), reflectivity=0.95), Look((0.95, 0.95, 0.95), reflectivity=0.95)
    return [
        Solid("pole", (x, y, height / 2), (0.12, 0.12, height), STEEL, UPRIGHT_CYLINDER),
        Solid("traffic sign", (x - 0.09, y, height), (0.04, 0.9, 0.9), rim, outline),
        Solid("traffic sign", (x - 0.09, y, height), (0.06, 0.55, rng.choice((0.16, 0.55))), face, outline),
    ]


def person(rng: Random, x: float, y: float) -> list[Solid]:
    height, stride = rng.uniform(1.7, 2), rng.uniform(-0.15, 0.15)  # from the road, so the kerb is included
    coat, trousers = Look(vary(rng, rng.choice(PAINTS), 0.3)), Look(vary(rng, (0.18, 0.2, 0.3), 0.4))
    return [
        Solid("person", (x + stride, y - 0.11, height / 4), (0.2, 0.18, height / 2), trousers, UPRIGHT_CYLINDER),
        Solid("person", (x - stride, y + 0.11, height / 4), (0.2, 0.18, height / 2), trousers, UPRIGHT_CYLINDER),
        Solid("person", (x, y, 0.67 * height), (0.32, 0.54, 0.4 * height), coat, (0.8, 0.8, 0.5)),
        Solid("person", (x, y, 0.93 * height), (0.22, 0.2, 0.27), Look(rng.choice(SKINS)), ELLIPSOID),
    ]


def litter_bin(rng: Random, x: float, y: float) -> list[Solid]:
    return [Solid("void", (x, y, 0.5), (0.5, 0.5, 1), Look(vary(rng, (0.2, 0.3, 0.26), 0.3)), UPRIGHT_CYLINDER)]
