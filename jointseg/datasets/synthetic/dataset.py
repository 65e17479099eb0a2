"""Short drives through random streets."""

from dataclasses import replace
from random import Random

from jointseg.classes import Classes
from jointseg.datasets.base import Dataset
from jointseg.datasets.synthetic.rig import Rig, render
from jointseg.datasets.synthetic.scene import CLASSES
from jointseg.datasets.synthetic.street import LANE, random_street
from jointseg.frame import Frame

FRAMES_PER_STREET = 2
METRES_PER_FRAME = 14


class SyntheticStreets(Dataset):
    """Frames with pixel and point labels, rendered as they are read. Each street is one group.

    A frame's scene depends only on `seed` and its index. `size` is the image's height and width.
    """

    classes: Classes

    def __init__(
        self,
        frames: int = 20,
        seed: int = 0,
        size: tuple[int, int] = Rig.size,
        beams: int = Rig.beams,
        azimuth_steps: int = Rig.azimuth_steps,
    ) -> None:
        self.root = None
        self.names = [f"{index:06d}" for index in range(frames)]
        self.groups = [f"street_{index // FRAMES_PER_STREET:03d}" for index in range(frames)]
        self.classes = CLASSES
        self.seed = seed
        self.rig = Rig(size, beams, azimuth_steps)

    def read(self, index: int, labels: bool = True) -> Frame:
        street, step = divmod(index, FRAMES_PER_STREET)
        scene = random_street(Random(f"{self.seed} street {street}"))
        rng = Random(f"{self.seed} frame {index}")
        position = (step * METRES_PER_FRAME, -LANE / 2 + rng.uniform(-0.4, 0.4))
        rig = replace(self.rig, position=position, heading=rng.uniform(-0.3, 0.3))
        frame = render(scene, rig, self.names[index], seed=rng.getrandbits(32))
        return frame if labels else replace(frame, labels=None, point_labels=None)
