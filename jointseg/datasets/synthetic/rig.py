"""A camera and a spinning scanner, and the frame that they record of a scene."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from jointseg.datasets.synthetic.raycast import RayCaster
from jointseg.datasets.synthetic.scene import ID_OF, Scene
from jointseg.datasets.synthetic.shading import Shader
from jointseg.frame import Frame
from jointseg.geometry.camera import Camera
from jointseg.geometry.cloud import PointCloud

RAYS_AT_ONCE = 1 << 14  # few enough to stay in the processor's cache
FOCAL_LENGTH = 0.6  # in image widths, for a field of view of 80 degrees
ELEVATIONS = (12.0, -22.0)  # degrees, of the first and the last beam
MAX_RANGE = 80.0  # metres
RANGE_NOISE, INTENSITY_NOISE, PIXEL_NOISE = 0.015, 0.04, 0.012  # standard deviations
CAMERA_FROM_LIDAR_AXES = np.array([(0, -1, 0), (0, 0, -1), (1, 0, 0)], np.float32)


@dataclass(frozen=True)
class Rig:
    """Both sensors stand on one mast and face the same way. The scanner's x is forward and its z up."""

    size: tuple[int, int] = (192, 512)  # height and width of the image
    beams: int = 32
    azimuth_steps: int = 720
    position: tuple[float, float] = (0, 0)  # x and y in the scene
    heading: float = 0  # radians to the left of the scene's x
    camera_height: float = 1.6
    scanner_height: float = 1.9

    @property
    def intrinsics(self) -> np.ndarray:
        height, width = self.size
        focal = FOCAL_LENGTH * width
        return np.array([(focal, 0, (width - 1) / 2), (0, focal, (height - 1) / 2), (0, 0, 1)])

    @property
    def camera(self) -> Camera:
        camera_from_lidar = np.eye(4)
        camera_from_lidar[:3, :3] = CAMERA_FROM_LIDAR_AXES
        camera_from_lidar[1, 3] = self.camera_height - self.scanner_height
        return Camera(
            torch.tensor(self.intrinsics), camera_from_lidar=torch.tensor(camera_from_lidar), image_size=self.size
        )

    def in_scene(self, height: float, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (3, 1) origin and (3, N) directions of rays from the mast, given along the scanner's axes."""
        x, y, z = directions
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        origin = np.array([*self.position, height], np.float32)[:, None]
        return origin, np.stack([cos * x - sin * y, sin * x + cos * y, z])


def render(scene: Scene, rig: Rig, name: str = "scene", seed: int = 0) -> Frame:
    """Photograph and scan a scene, with labels for every pixel and point. `seed` sets the sensors' noise."""
    caster = RayCaster(scene.solids)
    ids = np.array([*(ID_OF[solid.label] for solid in scene.solids), ID_OF["sky"]], np.int32)  # a miss is solid -1
    camera_rng, scanner_rng = np.random.default_rng(seed).spawn(2)
    image, pixel_solids = _photograph(scene, caster, rig, camera_rng)
    cloud, point_solids = _scan(scene, caster, rig, scanner_rng)
    labels, point_labels = torch.from_numpy(ids[pixel_solids]), torch.from_numpy(ids[point_solids])
    return Frame(name, torch.from_numpy(image), cloud, rig.camera, labels, point_labels)


def _photograph(scene: Scene, caster: RayCaster, rig: Rig, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The (3, H, W) image and the (H, W) solid at each pixel."""
    height, width = rig.size
    (focal, _, centre_u), (_, _, centre_v), _ = rig.intrinsics.tolist()
    shader = Shader(scene, caster, pixel_angle=1 / focal)
    image, solids = np.empty((3, height * width), np.uint8), np.empty(height * width, np.int32)
    for chunk in _chunks(height * width):
        v, u = np.divmod(np.arange(chunk.start, chunk.stop), width)
        rays = np.array([np.full(len(u), focal), centre_u - u, centre_v - v], np.float32)
        origin, directions = rig.in_scene(rig.camera_height, rays / np.sqrt((rays * rays).sum(0)))
        hits = caster.cast(origin, directions)
        colours = shader.colours(hits, directions) + PIXEL_NOISE * rng.standard_normal(len(u), np.float32)
        image[:, chunk], solids[chunk] = (255 * colours).clip(0, 255), hits.solid
    return image.reshape(3, height, width), solids.reshape(height, width)


def _scan(scene: Scene, caster: RayCaster, rig: Rig, rng: np.random.Generator) -> tuple[PointCloud, np.ndarray]:
    """The returns, one beam's turn after another, and the (P,) solid of each."""
    elevations = np.radians(np.linspace(*ELEVATIONS, rig.beams, dtype=np.float32))
    azimuths = np.linspace(-np.pi, np.pi, rig.azimuth_steps, endpoint=False, dtype=np.float32)
    reflectivity = np.array([solid.look.reflectivity for solid in scene.solids], np.float32)
    parts = []
    for chunk in _chunks(rig.beams * rig.azimuth_steps):
        beam, step = np.divmod(np.arange(chunk.start, chunk.stop), rig.azimuth_steps)
        up, around = elevations[beam], azimuths[step]
        rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
        origin, directions = rig.in_scene(rig.scanner_height, rays)
        hits = caster.cast(origin, directions)
        noise = rng.standard_normal((2, len(beam)), np.float32)
        xyz = rays * (hits.distance + RANGE_NOISE * noise[0])
        head_on = np.abs((hits.normal * directions).sum(0))
        intensity = (reflectivity[hits.solid] * (0.6 + 0.4 * head_on) + INTENSITY_NOISE * noise[1]).clip(0, 1)
        returned = hits.distance < MAX_RANGE
        parts.append((xyz.T[returned], intensity[returned], hits.solid[returned]))
    xyz, intensity, solids = (np.concatenate(column) for column in zip(*parts, strict=True))
    return PointCloud(torch.from_numpy(xyz), torch.from_numpy(intensity)), solids


def _chunks(count: int) -> list[slice]:
    return [slice(start, min(start + RAYS_AT_ONCE, count)) for start in range(0, count, RAYS_AT_ONCE)]
