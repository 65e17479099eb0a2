import base64
import io

import pytest
import torch
from PIL import Image

from jointseg.classes import Class, Classes
from jointseg.scoring.drawing import data_uri, draw_from_above, draw_labels, draw_point_labels, draw_points, stack

RED, BLUE = (255, 0, 0), (0, 0, 255)
CLASSES = Classes((Class("red", (7, 70), RED), Class("blue", (26,), BLUE)), void_id=0)
GREY = torch.full((3, 20, 30), 100, dtype=torch.uint8)


def where(image, colour):
    """(M, 2) rows and columns that have the colour."""
    return (image.permute(1, 2, 0) == torch.tensor(colour)).all(2).nonzero()


def test_labels_tint_by_id_and_void_darkens(device):
    ids = torch.tensor([70, 26, 3], dtype=torch.int32).repeat(20, 10)
    drawn = draw_labels(GREY.to(device), ids.to(device), CLASSES)
    assert drawn[:, 0, :3].T.flatten().tolist() == pytest.approx([208, 30, 30, 30, 30, 208, 30, 30, 30], abs=1)


def test_a_dot_lies_at_u_v_and_points_outside_are_skipped(device):
    pixels = torch.tensor([[25, 4], [-3, 4], [31, 4], [4, 25], [torch.nan, 1]], device=device)
    drawn = draw_point_labels(GREY.to(device), pixels, torch.tensor([26, 7, 7, 7, 7], device=device), CLASSES)
    assert where(drawn, BLUE).tolist() == [[4, 25], [4, 26], [5, 25], [5, 26]]
    assert len(where(drawn, RED)) == 0


@pytest.mark.parametrize("depths", [(2.0, 70.0, -1.0), (-1.0, 70.0, 2.0)])
def test_the_nearest_point_in_front_is_drawn_on_top(depths):
    red, _, blue = draw_points(GREY, torch.full((3, 2), 5.0), torch.tensor(depths))[:, 5, 5]
    assert red > 200 and blue < 100


def test_from_above_forward_is_up_and_higher_points_cover_lower():
    xyz = torch.tensor([[-5.0, 0, 20], [5, -1, 1], [5, 1, 1], [torch.nan, 0, 0]])
    drawn = draw_from_above(xyz, torch.tensor([7, 26, 7, 7]), CLASSES)
    ahead_left, near_right = where(drawn, RED), where(drawn, BLUE)
    assert len(ahead_left) == len(near_right) == 4
    assert (ahead_left < near_right).all()


def test_no_points_leave_a_picture_without_dots():
    none = torch.zeros(0)
    assert draw_points(GREY, none.view(0, 2), none).unique().numel() == 1
    assert len(where(draw_from_above(none.view(0, 3), none.int(), CLASSES), RED)) == 0


def test_stacked_panels_are_whole_and_narrow_ones_share_a_row():
    def panel(colour, width):
        return torch.tensor(colour, dtype=torch.uint8)[:, None, None].expand(3, 40, width)

    sheet = stack({"wide": panel((0, 255, 0), 200), "left": panel(RED, 80), "right": panel(BLUE, 80)})
    green, red, blue = (where(sheet, colour) for colour in ((0, 255, 0), RED, BLUE))
    assert (len(green), len(red), len(blue)) == (8000, 3200, 3200)
    assert green[-1, 0] < red[0, 0] == blue[0, 0]


def test_a_data_uri_is_a_jpeg_of_bounded_width():
    header, content = data_uri(GREY, max_width=15).split(",")
    picture = Image.open(io.BytesIO(base64.b64decode(content)))
    assert (header, picture.format, picture.size) == ("data:image/jpeg;base64", "JPEG", (15, 10))
