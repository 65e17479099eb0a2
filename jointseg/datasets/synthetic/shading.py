"""The colour that a ray sees: textured surfaces in sun and shadow, haze, and a clouded sky."""

import numpy as np

from jointseg.datasets.synthetic.raycast import Hits, RayCaster
from jointseg.datasets.synthetic.scene import Scene

NOISE_SIZE = 128
NOISE = np.random.default_rng(0).uniform(-1, 1, NOISE_SIZE * NOISE_SIZE).astype(np.float32)
SUNLIGHT, SKYLIGHT, HORIZON, ZENITH, CLOUD = np.array(
    [(0.66, 0.60, 0.48), (0.56, 0.59, 0.66), (0.80, 0.86, 0.93), (0.30, 0.52, 0.88), (0.97, 0.97, 0.98)], np.float32
)[:, :, None]
HAZE_DISTANCE = 450  # metres at which half of a surface's colour is lost
INSET_BLUR = 1.2  # pixels


class Shader:
    def __init__(self, scene: Scene, caster: RayCaster, pixel_angle: float) -> None:
        looks = [solid.look for solid in scene.solids]
        rows = [(*k.colour, *k.inset_colour, *k.inset_period, *k.inset_share, k.mottle, k.mottle_size) for k in looks]
        self.looks = np.array(rows, np.float32).T.copy()
        self.sun = (np.array(scene.sun) / np.linalg.norm(scene.sun)).astype(np.float32)[:, None]
        self.cloud_cover = scene.cloud_cover
        self.caster = caster
        self.pixel_angle = pixel_angle

    def colours(self, hits: Hits, directions: np.ndarray) -> np.ndarray:
        """(3, N) RGB, nominally in [0, 1], for the hits of rays with (3, N) unit directions."""
        haze = hits.distance / (hits.distance + HAZE_DISTANCE)
        colours = _mix(self._albedo(hits, directions) * self._light(hits), HORIZON, haze)
        missed = hits.solid < 0
        colours[:, missed] = self._sky(directions[:, missed])
        return colours

    def _albedo(self, hits: Hits, directions: np.ndarray) -> np.ndarray:
        look = self.looks.take(hits.solid, 1)
        colour, inset_colour, period, share, (mottle, mottle_size) = np.split(look, [3, 6, 8, 10])

        # Textures are laid along the nearest plane of the solid's box, from its corner.
        x, y, z = hits.position - (self.caster.centre - self.caster.half).take(hits.solid, 1)
        facing = np.abs(hits.normal)
        level = facing[2] > 0.8
        uv = np.stack([np.where(level | (facing[1] > facing[0]), x, y), np.where(level, y, z)])

        # Detail smaller than a pixel is averaged away. Slanted surfaces are foreshortened along the street only.
        pixel = hits.distance * self.pixel_angle
        slant = np.abs((hits.normal * directions).sum(0)) + 0.02
        blur = INSET_BLUR * np.stack([pixel / slant, pixel]) / period
        phase = uv / period
        sharp = ((share / 2 - np.abs(phase - np.floor(phase) - 0.5)) / blur + 0.5).clip(0, 1)
        inset = (_mix(sharp, share, blur.clip(max=1)) * (share > 0)).prod(0)
        uv += hits.solid.astype(np.float32)  # so that no two solids share their blotches
        blotches = _noise(uv / mottle_size) * mottle_size / (mottle_size + pixel) + 0.6 * _noise(uv / (6 * mottle_size))
        return _mix(colour, inset_colour, inset) * (1 + mottle * blotches)

    def _light(self, hits: Hits) -> np.ndarray:
        sunlit = (hits.normal * self.sun).sum(0).clip(min=0) * (hits.solid >= 0)
        facing = sunlit.nonzero()[0]
        blocker, _ = self.caster.first_solid((hits.position + 0.02 * hits.normal).take(facing, 1), self.sun)
        sunlit[facing[blocker >= 0]] = 0
        open_sky = 0.95 + 0.15 * hits.normal[2] + 0.08 * hits.normal[1]  # sideways too, or corners vanish in shade
        return SKYLIGHT * open_sky + SUNLIGHT * sunlit

    def _sky(self, directions: np.ndarray) -> np.ndarray:
        height = directions[2].clip(min=0)
        ceiling = 2.5 * directions[:2] / (height + 0.15) + 40 * self.sun[:2]
        billows = _noise(ceiling) + 0.5 * _noise(2.7 * ceiling) + 0.2 * _noise(7 * ceiling)
        return _mix(_mix(HORIZON, ZENITH, np.sqrt(height)), CLOUD, (billows + 2 * self.cloud_cover - 0.7).clip(0, 1))


def _noise(uv: np.ndarray) -> np.ndarray:
    """(N,) smooth noise from -1 to 1, which changes over about one unit of (2, N) `uv`."""
    corner = np.floor(uv)
    across, up = uv - corner
    first = (corner[0] + NOISE_SIZE * corner[1]).astype(np.int64)
    a, b, c, d = (NOISE.take((first + step) & (NOISE.size - 1)) for step in (0, 1, NOISE_SIZE, NOISE_SIZE + 1))
    return _mix(_mix(a, b, across), _mix(c, d, across), up)


def _mix(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    return start + (end - start) * share
