import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from jointseg.classes import Class, Classes
from jointseg.errors import InputError
from jointseg.io.class_tables import Entry, read_class_table
from jointseg.io.labelme import read_labelme
from jointseg.io.legend import make_legend
from jointseg.io.masks import read_mask, write_labels

COLOURS = np.array([(128, 64, 128), (0, 0, 142), (70, 130, 180)], dtype=np.uint8)
IDS = np.array([7, 26, 200], dtype=np.uint8)
NAMES = ["road", "car", "sky"]
ENTRIES = [Entry(name, int(n), tuple(c.tolist())) for name, n, c in zip(NAMES, IDS, COLOURS, strict=True)]
LEGEND = make_legend(ENTRIES, "table", ignore=[255])
INDEX = np.kron(np.random.default_rng(0).integers(0, 3, (4, 6)), np.ones((10, 10), dtype=int)).astype(np.uint8)


def paletted(index, colours):
    image = Image.fromarray(index)
    image.putpalette(np.asarray(colours, dtype=np.uint8).tobytes())
    return image


@pytest.fixture
def read(tmp_path):
    def save_and_read(mask, legend=LEGEND, size=INDEX.shape, **options):
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(tmp_path / "m.png", **options)
        return read_mask(tmp_path / "m.png", size, legend).numpy()

    return save_and_read


@pytest.mark.parametrize(
    "mask",
    [
        IDS[INDEX],
        IDS[INDEX].astype(np.uint16),
        np.dstack([IDS[INDEX]] * 3),
        COLOURS[INDEX],
        np.dstack([COLOURS[INDEX], np.full_like(INDEX, 255)]),
        paletted(IDS[INDEX], np.random.default_rng(1).integers(0, 256, (256, 3))),
        paletted(INDEX, COLOURS),
    ],
    ids=["index", "16-bit", "ids as RGB", "colour", "RGBA", "palette of ids", "palette of colours"],
)
def test_every_kind_of_mask_gives_the_same_ids(read, mask):
    assert np.array_equal(read(mask), IDS[INDEX])


def test_scribbles_on_a_transparent_layer_leave_the_rest_void(read):
    alpha = np.zeros_like(INDEX)
    alpha[::7] = 255
    assert np.array_equal(read(np.dstack([COLOURS[INDEX], alpha])), np.where(alpha, IDS[INDEX], 255))


def test_a_palette_is_read_by_colour_where_the_table_has_no_ids(read):
    legend = make_legend([Entry(entry.name, colour=entry.colour) for entry in reversed(ENTRIES)], "table")
    assert np.array_equal(read(paletted(INDEX, COLOURS), legend), 2 - INDEX)


def test_a_palette_whose_values_and_colours_disagree_needs_a_choice(read):
    entries = [Entry(entry.name, 2 - position, entry.colour) for position, entry in enumerate(ENTRIES)]
    with pytest.raises(InputError, match=r"m\.png.*masks_hold: ids"):
        read(paletted(INDEX, COLOURS), make_legend(entries, "table"))
    with pytest.raises(InputError, match="masks_hold"):
        read(paletted(INDEX, [COLOURS[0], COLOURS[1], (1, 2, 3)]), make_legend(entries, "table"))
    assert np.array_equal(read(paletted(INDEX, COLOURS), make_legend(entries, "table", masks_hold="ids")), INDEX)


def test_an_unknown_value_or_colour_is_counted_and_named(read):
    ids, colours = IDS[INDEX], COLOURS[INDEX]
    ids[:30, :40], colours[:30, :40] = 9, (1, 2, 3)
    with pytest.raises(InputError, match=r"m\.png: 1,200 pixels have the value 9, which is not a class; add it"):
        read(ids)
    with pytest.raises(
        InputError, match=r"m\.png: 1,200 pixels have the colour \[1, 2, 3\], which is not a class; add"
    ):
        read(colours)


@pytest.mark.parametrize("mask", [IDS[INDEX], COLOURS[INDEX]])
def test_jpeg_and_anti_aliased_masks_are_refused_as_such(read, mask):
    with pytest.raises(InputError, match=r"m\.png: the mask is a JPEG.*PNG"):
        read(mask, format="JPEG")
    with pytest.raises(InputError, match=r"m\.png.*anti-aliased.*nearest neighbour"):
        read(cv2.GaussianBlur(mask, (3, 3), 0))


def test_a_mask_of_another_size_is_refused_and_a_turned_one_points_to_exif(read):
    with pytest.raises(InputError, match=r"m\.png: its size is 60x40, but its image's is 120x80; export"):
        read(IDS[INDEX], size=(80, 120))
    with pytest.raises(InputError, match="EXIF"):
        read(IDS[INDEX], size=(60, 40))


def test_a_colour_mask_needs_a_colour_for_each_class_alone(read):
    with pytest.raises(InputError, match=r"colour mask.*give each class its colour"):
        read(COLOURS[INDEX], make_legend([Entry(name) for name in NAMES], "table"))
    with pytest.raises(InputError, match=r"\[128, 64, 128\] belongs to several classes"):
        read(COLOURS[INDEX], make_legend([*ENTRIES, Entry("lane", 1, (128, 64, 128))], "table"))


@pytest.mark.parametrize(("largest", "mode"), [(255, "P"), (256, "I;16"), (65535, "I;16")])
def test_written_labels_keep_their_ids(tmp_path, largest, mode):
    classes = Classes((Class("road", (3,), (9, 8, 7)), Class("car", (largest,), (1, 2, 3))), void_id=0)
    ids = classes.ids[torch.from_numpy(INDEX).long()]
    write_labels(tmp_path / "08" / "a.png", ids, classes)
    with Image.open(tmp_path / "08" / "a.png") as written:
        assert written.mode == mode and np.array_equal(written, ids)
        if mode == "P":
            assert np.array_equal(written.convert("RGB"), classes.colours.numpy()[INDEX])


def test_real_16_bit_and_index_masks_equal_opencv(data):
    for path in (data / "samples/labels/cityscapes").glob("*Ids.png"):
        assert np.array_equal(read_mask(path, (128, 256)), cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def test_labelme_shapes_agree_with_labelmes_own_export(data):
    folder = data / "samples/labels"
    legend = make_legend(read_class_table(folder / "labelme/labels.txt"), "table", [255], background="class")
    drawn = read_labelme(folder / "labelme/2011_000003.json", (338, 500), legend)
    exported = read_mask(folder / "voc_palette/2011_000003.png", (338, 500), legend)
    assert drawn.unique().tolist() == [0, 5, 15, 255]
    assert (drawn == exported).float().mean() > 0.995


def test_every_labelme_primitive_covers_its_area(data):
    names = ["rectangle", "circle", "polygon", "line", "point", "line_strip", "octagon"]
    legend = make_legend([Entry(name) for name in names], "table", background="ignore")
    drawn = read_labelme(data / "samples/labels/labelme/primitives.json", (450, 560), legend)
    area = dict(zip(names, drawn.flatten().bincount().tolist(), strict=False))
    assert area["rectangle"] == 101 * 101 + 152 * 103
    assert area["circle"] == pytest.approx(np.pi * (30**2 + 41**2), rel=0.03)
    assert area["line"] == pytest.approx(10 * np.hypot(28, 46), rel=0.15)
    assert 7000 < area["octagon"] < 9000 and all(area.values())


@pytest.fixture
def draw(tmp_path):
    def write_and_draw(shapes, background="ignore", **document):
        (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, **document}))
        return read_labelme(tmp_path / "a.json", (40, 60), make_legend(ENTRIES, "table", [255], background)).numpy()

    return write_and_draw


@pytest.mark.parametrize("seed", range(5))
def test_labelme_rectangles_from_any_corner_paint_in_order(draw, seed):
    random, expected, shapes = np.random.default_rng(seed), np.zeros((40, 60)), []
    for choice in random.integers(0, 3, 6):
        corners = random.integers(0, (70, 50), (2, 2))
        (left, top), (right, bottom) = np.sort(corners, axis=0)
        expected[top : bottom + 1, left : right + 1] = IDS[choice]
        shapes.append({"label": NAMES[choice].title(), "shape_type": "rectangle", "points": corners.tolist()})
    assert np.array_equal(draw(shapes), expected)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ({"label": "rood"}, {}, "the label 'rood' is not a class"),
        ({}, {"background": None}, "set `background: ignore`"),
        ({}, {"imageHeight": 20, "imageWidth": 30}, "its size is 30x20"),
        ({"shape_type": "cuboid"}, {}, "a cuboid with 3 points cannot be drawn"),
        ({"points": [[0, 0], [1e30, 0], [1, 1]]}, {}, "far outside"),
        ({"points": None}, {}, "not valid labelme JSON"),
    ],
)
def test_bad_labelme_files_are_refused_by_name(draw, shape, options, message):
    with pytest.raises(InputError, match=rf"a\.json: .*{message}"):
        draw([{"label": "road", "points": [[0, 0], [9, 0], [9, 9]], **shape}], **options)
