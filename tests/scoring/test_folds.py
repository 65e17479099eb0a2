import random
from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from jointseg.classes import Class, Classes
from jointseg.errors import InputError
from jointseg.scoring.folds import Folds, assign_folds, class_warnings, split_groups

NAMES = ["08/000001", "08/000002", "09/000001", "10/000001"]
CSV = "frame,group,fold\n08/000001,a,10\n08/000002,a,10\n09/000001,b,2\n10/000001,c,3\n"


@pytest.fixture
def folds_from(tmp_path):
    def assign(text, indices=range(4), groups=None):
        if text is not None:
            (tmp_path / "folds.csv").write_bytes(text.encode())
        return assign_folds(SimpleNamespace(root=tmp_path, names=NAMES, groups=groups), indices)

    return assign


def test_one_group_is_cut_into_contiguous_blocks():
    assert split_groups(["a"] * 7, 3) == [0, 0, 0, 1, 1, 2, 2]
    assert split_groups(["a"] * 2, 5) == [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_in_balanced_folds(seed):
    rng = random.Random(seed)
    groups = ["a", "b", *rng.choices("abcdefghijkl"[: rng.randint(2, 12)], k=rng.randint(0, 60))]
    folds = split_groups(groups, 5)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == set(range(min(5, len(set(groups)))))
    sizes = Counter(folds).values()
    assert max(sizes) - min(sizes) <= max(Counter(groups).values())


def test_without_a_file_folds_follow_the_layouts_groups(folds_from):
    assert folds_from(None, groups=["08", "08", "09", "10"]).fold == [0, 0, 1, 2]
    assert folds_from(None).fold == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
        *(CSV.replace(",", separator) for separator in (";", "\t", " , ", "|", "  ")),
        "Folds of May,,\n,,\n" + CSV.replace("frame,group,fold", "Frame,GROUP,Fold") + ",,\n",
        CSV.replace("/00000", "\\"),
        CSV.replace("01,", "01.PNG,"),
        CSV.replace("02,a,10", "02,A,10.0"),
        CSV.replace(",b,", ',"b\u00a0\n",'),
        CSV + "11/000001,d,4\n",
    ],
)
def test_folds_csv_reads_the_same_however_it_was_saved(folds_from, text):
    assert folds_from(text) == Folds([2, 2, 0, 1], ["a", "a", "b", "c"])


def test_the_fold_column_is_optional_and_only_chosen_frames_need_a_row(folds_from):
    assert folds_from("group,frame\nx,08/000002\ny,09/000001\nx,10/000001", [1, 2, 3]).fold == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.partition("\n")[2], "there is no header"),
        (CSV.replace("09/000001", "09/7"), "no row for frame 09/000001"),
        (CSV + "09/000001,b,3\n", "line 6: frame 09/000001 is listed twice"),
        (CSV.replace("b,2", "b,"), "frame 09/000001 has no fold"),
        (CSV.replace("b,2", "b,n/a"), "frame 09/000001 has the fold 'n/a'"),
    ],
)
def test_a_bad_folds_csv_is_refused_with_the_cause(folds_from, text, message):
    with pytest.raises(InputError, match=rf"folds\.csv.*{message}"):
        folds_from(text)


def test_absent_and_lonely_classes_and_divided_groups_are_warned_of():
    classes = Classes(tuple(Class(name, (n,), (0, 0, 0)) for n, name in enumerate(["road", "bus", "tram"])), 255)
    counts = torch.tensor([[5, 1, 0], [5, 2, 0], [5, 0, 0]])
    absent, lonely, divided = class_warnings(counts, Folds([0, 0, 1], ["north", "south", "south"]), classes)
    assert "no pixels" in absent and "tram" in absent and "bus" not in absent
    assert "only one fold" in lonely and "bus" in lonely and "road" not in lonely
    assert "south" in divided and "north" not in divided
    assert class_warnings(counts + 1, Folds([0, 0, 1], [""] * 3), classes) == []
