import random

import pytest

from jointseg.errors import InputError
from jointseg.io.class_tables import Entry, read_class_table
from jointseg.io.legend import make_legend

ROAD, SIGN = (128, 64, 128), (220, 220, 0)
FULL = [Entry("road", 7, ROAD), Entry("traffic sign", 20, SIGN)]
COLOURED = [Entry("road", None, ROAD), Entry("traffic sign", None, SIGN)]
NUMBERED = [Entry("road", 7), Entry("traffic sign", 20)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return read_class_table(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n")], ids=["unix", "windows"]
)
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("labelmap.txt", "# label:color_rgb:parts:actions\nroad:128,64,128::\ntraffic sign:220,220,0::\n", COLOURED),
        ("camvid.txt", "128 64 128\troad\n220 220 0\ttraffic sign\n", COLOURED),
        ("a.csv", "name,r,g,b\nroad,128,64,128\ntraffic sign,220,220,0\n", COLOURED),
        ("a.csv", "Our classes;;\nClass ID;Name;Color\n7;road;#804080\n;;\n20;traffic sign;220,220,0\n", FULL),
        ("a.tsv", "colour\tlabel\tid\n#804080\troad\t7\n#DCDC00\ttraffic sign\t20\n", FULL),
        ("a.txt", "7 road\n20 traffic sign\n", NUMBERED),
        ("a.csv", "7,road\n20,traffic sign\n", NUMBERED),
        ("labels.txt", "__ignore__\nroad\ntraffic sign\n", [Entry("road"), Entry("traffic sign")]),
        ("a.yaml", "name: ours\nlabels:\n  7: road\n  20: traffic sign\n", NUMBERED),
        ("a.yaml", "road: 7\ntraffic sign: 20\n", NUMBERED),
        ("a.yaml", "road: [128, 64, 128]\ntraffic sign: '#dcdc00'\n", COLOURED),
        ("a.yaml", "7: {name: road, color: '#804080'}\n20: {name: traffic sign, colour: [220, 220, 0]}\n", FULL),
        ("a.json", '{"7": "road", "20": "traffic sign"}\n', NUMBERED),
    ],
)
def test_each_form_of_table_gives_its_classes(read, save, name, text, expected):
    assert read(name, save(text)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_survive_any_separator_and_column_order(read, seed):
    rng = random.Random(seed)
    entries = [
        Entry(rng.choice(["car, parked", "<b>é", "a;b", "name"]) + str(n), n, tuple(rng.choices(range(256), k=3)))
        for n in rng.sample(range(65536), 5)
    ]
    rows = [["ID", "Name", "R", "G", "B"], *([entry.id, f'"{entry.name}"', *entry.colour] for entry in entries)]
    order, separator = rng.sample(range(5), 5), rng.choice([",", ", ", ";", "\t", "|", "  "])
    assert read("a.csv", "\n".join(separator.join(str(row[i]) for i in order) for row in rows)) == entries


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "road:128,64,300::", "line 1: '128,64,300' is not a colour"),
        ("a.txt", "road:128,64,128::\ncar", "line 2: it has another form"),
        ("a.csv", "road,128,64,128,7", "line 1: cannot tell what .* header"),
        ("a.csv", "id,name\n70000,road", "line 2: the id '70000' is not a whole number from 0 to 65535"),
        ("a.csv", "id,name\n1,car, parked", "line 2: there are more cells"),
        ("a.csv", "id,name\n1,road\n1,car", "the id 1 is listed twice"),
        ("a.yaml", "0: road\n1: no", "has no name.*quotes"),
        ("a.yaml", "road: #804080", "a colour in quotes"),
        ("a.txt", "\n", "no class to learn"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(read, name, text, message):
    with pytest.raises(InputError, match=rf"{name}.*{message}"):
        make_legend(read(name, text), name)


def test_rows_with_one_name_are_one_class_written_as_the_first_id():
    classes = make_legend([Entry("car", 10), Entry("road", 40), Entry("Car", 252)], "table").classes
    assert [(member.name, member.ids) for member in classes.members] == [("car", (10, 252)), ("road", (40,))]


@pytest.mark.parametrize("ignored", [7, "Road", ROAD])
def test_a_class_is_ignored_by_id_name_or_colour(ignored):
    legend = make_legend(FULL, "table", [ignored])
    assert legend.classes.names == ["traffic sign"]
    assert legend.by_colour[ROAD] == legend.by_name["road"] == legend.classes.void_id == 7


def test_the_void_id_is_never_a_class():
    assert make_legend([Entry("off", 0), Entry("on", 255)], "table").classes.void_id == 256
