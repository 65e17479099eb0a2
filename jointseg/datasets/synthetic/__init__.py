"""Ray-cast streets: a demonstration and a test bed that needs no download.

To make a frame of your own, list some solids and render them:

    wall = Solid("wall", centre=(12, 0, 2), size=(0.3, 20, 4))
    pole = Solid("pole", centre=(6, 0, 1), size=(0.4, 0.4, 2), rounding=UPRIGHT_CYLINDER)
    frame = render(Scene([wall, pole]), Rig(beams=64))
"""

from jointseg.datasets.synthetic.dataset import SyntheticStreets
from jointseg.datasets.synthetic.rig import Rig, render
from jointseg.datasets.synthetic.scene import CLASSES, ELLIPSOID, UPRIGHT_CYLINDER, Look, Scene, Solid

__all__ = ["CLASSES", "ELLIPSOID", "UPRIGHT_CYLINDER", "Look", "Rig", "Scene", "Solid", "SyntheticStreets", "render"]
