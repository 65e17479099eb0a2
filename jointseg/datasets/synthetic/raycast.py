"""Where rays first meet the solids of a scene."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointseg.datasets.synthetic.scene import Solid
from jointseg.kernels import kernel

PACKET = 32  # consecutive rays, which are assumed to run close together and share one test against each box
FAR = 500.0  # metres
TINY = 1e-9  # stands in for a zero that would be divided by


class Hits(NamedTuple):
    solid: np.ndarray  # (N,) index, or -1 where the ray meets nothing
    distance: np.ndarray  # (N,) metres
    position: np.ndarray  # (3, N)
    normal: np.ndarray  # (3, N) unit, outwards


class RayCaster:
    def __init__(self, solids: Sequence[Solid]) -> None:
        columns = np.array([(*s.centre, *s.size, *s.rounding, s.leaf_size) for s in solids], np.float32).T.copy()
        self.centre, self.half, self.rounding = columns[0:3], columns[3:6] / 2, columns[6:9]  # (3, S) each
        self.leaf_size = columns[9]

    def first_solid(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N,) solid and (N,) distance, for origins and unit directions that broadcast to (3, N)."""
        directions = np.where(directions == 0, TINY, directions)
        origins, directions = (
            np.array(each, np.float32, order="C") for each in np.broadcast_arrays(origins, directions)
        )
        count = origins.shape[1]
        solid, distance = np.full(count, -1), np.full(count, FAR, np.float32)
        packets = np.arange(0, count, PACKET)
        starts, speeds = (np.maximum.reduceat(np.vstack([each, -each]), packets, 1) for each in (origins, directions))
        reach = np.empty((len(packets), len(self.leaf_size)), bool)
        _cull(starts, speeds, np.vstack([self.centre - self.half, -self.centre - self.half]), reach)
        _intersect(origins, directions, reach, self.centre, self.half, self.rounding, self.leaf_size, solid, distance)
        return solid, distance

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """As `first_solid`, with the place and the normal of each hit."""
        solid, distance = self.first_solid(origins, directions)
        position = origins + distance * directions
        half = self.half.take(solid, 1)
        local = (position - self.centre.take(solid, 1)) / half
        slope, squares = self.rounding.take(solid, 1) * local, local * local
        on_face = squares >= np.maximum(squares.max(0), (slope * local).sum(0) + 1e-4)
        normal = np.where(on_face.any(0), on_face * local, slope / half)
        return Hits(solid, distance, position, normal / (np.sqrt((normal * normal).sum(0)) + TINY))


@kernel
def _cull(starts: np.ndarray, speeds: np.ndarray, planes: np.ndarray, reach: np.ndarray) -> None:
    """Set (packets, S) `reach` to whether any ray of a packet might enter a solid's box.

    A ray inside a box has passed all six of its (6, S) planes, along +x, +y, +z, -x, -y and -z. No ray of a
    packet is further along one of those than the packet's greatest start and speed, both (6, packets), allow.
    """
    for packet in range(reach.shape[0]):
        for s in range(reach.shape[1]):
            enter, leave = np.float32(0), np.float32(FAR)
            for way in range(6):
                speed = speeds[way, packet]
                crossing = (planes[way, s] - starts[way, packet]) / speed
                enter = crossing if (speed > 0) & (crossing > enter) else enter
                leave = crossing if (speed < 0) & (crossing < leave) else leave
            reach[packet, s] = enter <= leave


@kernel
def _intersect(
    origins: np.ndarray,
    directions: np.ndarray,
    reach: np.ndarray,
    centre: np.ndarray,
    half: np.ndarray,
    rounding: np.ndarray,
    leaf_size: np.ndarray,
    solid: np.ndarray,
    distance: np.ndarray,
) -> None:
    for packet in range(reach.shape[0]):
        for s in range(reach.shape[1]):
            if not reach[packet, s]:
                continue
            for ray in range(packet * PACKET, min((packet + 1) * PACKET, len(solid))):
                # In the solid's own units, the ray is inside the rounding where a t^2 + 2 b t + c <= 0.
                enter, leave, a, b, c = -FAR, FAR, 0.0, 0.0, -1.0
                for axis in range(3):
                    start = (float(origins[axis, ray]) - centre[axis, s]) / half[axis, s]
                    speed = directions[axis, ray] / half[axis, s]
                    middle, span = -start / speed, 1 / abs(speed)
                    enter, leave = max(enter, middle - span), min(leave, middle + span)
                    a += rounding[axis, s] * speed * speed
                    b += rounding[axis, s] * speed * start
                    c += rounding[axis, s] * start * start
                if enter > leave or enter > distance[ray] or b * b < a * c:
                    continue
                if a > 0:
                    root = math.sqrt(b * b - a * c)
                    enter, leave = max(enter, (-b - root) / a), min(leave, (-b + root) / a)
                if leaf_size[s] > 0:
                    # Each leaf-sized cell lets rays in to a depth of its own, so thin parts have holes.
                    cell = 0
                    for axis in range(3):
                        along = origins[axis, ray] + enter * directions[axis, ray]
                        cell = (cell + math.floor(along / leaf_size[s])) * 40503 % 65521
                    enter += 12 * leaf_size[s] * (cell * cell % 251 / 251) ** 2
                if 0 < enter <= leave and enter < distance[ray]:
                    solid[ray], distance[ray] = s, enter
