"""A random straight street, with its centre line on the x axis."""

import math
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from jointseg.datasets.synthetic import props
from jointseg.datasets.synthetic.scene import Look, Scene, Solid

START, END = -45.0, 85.0  # the stretch of x that is built up
KERB = 0.14  # metres high
LANE = 3.0  # metres wide; the rig drives along the middle of the right one, which is kept clear up to x = 25
PARKING = 2.1  # metres wide
WHITE_PAINT = (0.88, 0.88, 0.85)


def random_street(rng: Random) -> Scene:
    asphalt = Look(props.vary(rng, (0.36, 0.36, 0.37), 0.2), mottle=0.1, mottle_size=0.15, reflectivity=0.2)
    solids = [
        Solid("terrain", (0, 0, -0.55), (600, 600, 1), props.greenery(rng)),
        _strip("road", 0, 2 * (LANE + PARKING), 0, asphalt),
        *_markings(rng, asphalt),
        *_side(rng, 1, asphalt),
        *_side(rng, -1, asphalt),
        *props.car(rng, rng.uniform(25, 45), -LANE / 2),
        *props.building(rng, END + 12, rng.uniform(-8, 8), 12, 36),
    ]
    for x in _places(rng, 18, 60):
        solids += props.car(rng, x, LANE / 2)
    bearing, elevation = rng.uniform(0.4, 1.6) * math.pi, rng.uniform(0.6, 1.1)  # never straight into the camera
    return Scene(solids, (math.cos(bearing), math.sin(bearing), math.tan(elevation)), cloud_cover=rng.uniform(0, 0.6))


def _markings(rng: Random, asphalt: Look) -> list[Solid]:
    dashes = replace(asphalt, inset_colour=WHITE_PAINT, inset_period=(6, 0.14), inset_share=(0.5, 2))
    zebra = replace(asphalt, inset_colour=WHITE_PAINT, inset_period=(3, 1), inset_share=(2, 0.5))
    return [
        _strip("road", 0, 0.14, 0.002, dashes),
        Solid("road", (rng.uniform(8, END), 0, 0), (3, 2 * LANE, 0.008), zebra),
    ]


def _side(rng: Random, side: int, asphalt: Look) -> Iterator[Solid]:
    """Everything to the left of the lanes where `side` is 1, or to the right where it is -1."""
    kerb = LANE + PARKING
    width = rng.uniform(2.2, 4)
    stone = props.vary(rng, (0.62, 0.6, 0.56), 0.15)
    slabs = Look((0.36, 0.35, 0.33), inset_colour=stone, inset_period=(0.8, 0.4), inset_share=(0.95, 0.92))
    # Some sidewalks are made of the road's asphalt, and every wall of the sidewalks' slabs.
    yield _strip("sidewalk", side * (kerb + width / 2), width, KERB, asphalt if rng.random() < 0.35 else slabs)
    yield _strip("sidewalk", side * (kerb + 0.07), 0.16, KERB + 0.005, Look(stone))
    if width > 3.2:
        yield _strip("terrain", side * (kerb + 0.9), 1.5, KERB + 0.02, props.greenery(rng))

    for x in _places(rng, 5.5, 28):
        yield from props.car(rng, x, side * (LANE + PARKING / 2))
    for prop, least, most in ((props.street_lamp, 18, 28), (props.traffic_sign, 12, 40), (props.litter_bin, 25, 70)):
        for x in _places(rng, least, most):
            yield from prop(rng, x, side * (kerb + 0.5))
    for x in _places(rng, 4, 26):
        yield from props.person(rng, x, side * (kerb + rng.uniform(0.8, width - 0.4)))

    x = START
    while x < END:
        length = rng.uniform(9, 17)
        yield from _plot(rng, x + length / 2, side, kerb + width, length, slabs)
        x += length


def _plot(rng: Random, x: float, side: int, edge: float, length: float, slabs: Look) -> Iterator[Solid]:
    """A house on the sidewalk's outer `edge`, or a garden with or without a house behind it."""
    depth = rng.uniform(8, 12)
    if rng.random() < 0.3:
        yield from props.building(rng, x, side * (edge + depth / 2), length, depth)
        return
    garden = rng.uniform(5, 9)
    yield Solid("terrain", (x, side * (edge + 10), 0), (length, 20, 2 * KERB + 0.06), props.greenery(rng))
    if rng.random() < 0.7:
        yield from props.building(rng, x, side * (edge + garden + depth / 2), length - 2.5, depth)
    else:
        yield from props.tree(rng, x + rng.uniform(-3, 3), side * (edge + garden + 3))
    if rng.random() < 0.75:
        yield from props.tree(rng, x + rng.uniform(-0.4, 0.4) * length, side * (edge + rng.uniform(1.2, 2.5)))
    border, height = rng.random(), rng.uniform(1.1, 2)
    if border < 0.35:
        yield Solid("wall", (x, side * (edge + 0.15), height / 2), (length, 0.3, height), slabs)
    elif border < 0.6:
        yield from props.hedge(rng, x, side * (edge + 0.7), length)


def _strip(label: str, y: float, width: float, top: float, look: Look) -> Solid:
    """A level band along the whole street."""
    return Solid(label, (0, y, top - 0.25), (400, width, 0.5), look)


def _places(rng: Random, least: float, most: float) -> Iterator[float]:
    """Values of x along the street, from `least` to `most` metres apart."""
    x = START + rng.uniform(0, most)
    while x < END:
        yield x
        x += rng.uniform(least, most)
