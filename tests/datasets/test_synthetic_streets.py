from random import Random

import numpy as np
import pytest
import torch

from jointseg.datasets.synthetic import (
    CLASSES,
    ELLIPSOID,
    UPRIGHT_CYLINDER,
    Rig,
    Scene,
    Solid,
    SyntheticStreets,
    render,
)
from jointseg.datasets.synthetic.raycast import RayCaster
from jointseg.datasets.synthetic.scene import ID_OF
from jointseg.datasets.synthetic.street import random_street

SMALL = {"size": (48, 128), "beams": 16, "azimuth_steps": 180}
WALL = Solid("wall", centre=(12.15, 0, 2), size=(0.3, 20, 4))


def test_a_frame_depends_only_on_the_seed_and_its_index():
    frame, again = SyntheticStreets(4, **SMALL)[3], SyntheticStreets(9, **SMALL)[3]
    assert torch.equal(frame.image, again.image) and torch.equal(frame.cloud.xyz, again.cloud.xyz)
    assert not torch.equal(frame.labels, SyntheticStreets(4, seed=1, **SMALL)[3].labels)
    assert not torch.equal(frame.labels, SyntheticStreets(4, **SMALL)[2].labels)


def test_every_class_is_in_the_images_and_every_class_but_sky_in_the_scans():
    frames = SyntheticStreets(10, **SMALL)[:]
    every_id = set(CLASSES.ids.tolist())
    assert set(torch.stack([frame.labels for frame in frames]).unique().tolist()) == every_id
    assert set(torch.cat([frame.point_labels for frame in frames]).tolist()) == every_id - {ID_OF["sky"]}


def test_labels_are_left_out_on_request():
    frame = SyntheticStreets(1, **SMALL).read(0, labels=False)
    assert frame.labels is None and frame.point_labels is None


def test_points_land_on_pixels_of_their_own_class():
    frame = SyntheticStreets()[1]
    projected = frame.camera.project(frame.cloud.xyz)
    u, v = projected.pixels[projected.in_image].round().long().T
    assert 0.15 < projected.in_image.float().mean() < 0.3  # 80 of 360 degrees
    assert (frame.labels[v, u] == frame.point_labels[projected.in_image]).float().mean() > 0.85


def test_a_wall_is_scanned_at_its_distance_with_range_noise():
    depth = render(Scene([WALL]), Rig()).cloud.xyz[:, 0]
    assert depth.mean() == pytest.approx(12, abs=0.002)
    assert 0.008 < depth.std() < 0.016


def test_the_scanner_sees_wall_that_a_pole_hides_from_the_camera():
    pole = Solid("pole", centre=(6, 0, 1), size=(0.4, 0.4, 2), rounding=UPRIGHT_CYLINDER)
    frame = render(Scene([WALL, pole]), Rig(beams=64, scanner_height=2.6))
    projected = frame.camera.project(frame.cloud.xyz)
    u, v = projected.pixels[projected.in_image & (frame.point_labels == ID_OF["wall"])].round().long().T
    assert (frame.labels[v, u] == ID_OF["pole"]).sum() >= 20


def test_a_solid_out_of_sight_casts_a_shadow():
    road, roof = Solid("road", (0, 0, -0.5), (99, 99, 1)), Solid("building", (0, 10, 30), (99, 20, 1))
    image = render(Scene([road, roof], sun=(0, 0, 1)), Rig(**SMALL)).image.float()
    assert image[:, 36:, :60].mean() < 0.7 * image[:, 36:, 68:].mean()


def test_rays_meet_a_sphere_on_its_surface_with_its_normal():
    centre = np.array([[5.0], [1], [2]])
    directions = centre + np.random.default_rng(0).normal(size=(3, 500))
    directions /= np.linalg.norm(directions, axis=0)
    hits = RayCaster([Solid("void", (5, 1, 2), (2, 2, 2), rounding=ELLIPSOID)]).cast(np.zeros((3, 1)), directions)
    met = np.linalg.norm(np.cross(directions, centre, axis=0), axis=0) < 1
    assert np.array_equal(hits.solid == 0, met)
    np.testing.assert_allclose(hits.normal[:, met], (hits.position - centre)[:, met], atol=0.02)


def test_culling_by_packets_loses_no_hit():
    caster = RayCaster(random_street(Random(0)).solids)
    angles = np.linspace(0, 40, 4000)
    directions = np.stack([np.cos(angles), np.sin(angles), np.linspace(-0.3, 0.3, 4000)])
    origin = np.array([[0], [-1.5], [1.6]])
    shuffled = np.random.default_rng(0).permutation(4000)  # such packets point every way, so nothing is culled
    coherent, _ = caster.first_solid(origin, directions)
    assert np.array_equal(coherent[shuffled], caster.first_solid(origin, directions[:, shuffled])[0])
