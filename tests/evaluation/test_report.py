import re
from html.parser import HTMLParser

import pytest
import torch

from jointseg.classes import Class, Classes
from jointseg.evaluation.report import Example, write_report
from jointseg.scoring.metrics import Tally, scores, spread

NAMES = ["road", "st. john's <wort>", "absent"]
CLASSES = Classes(tuple(Class(name, (7 * i + 1,), (i, 20, 30)) for i, name in enumerate(NAMES)), void_id=0)
CONFUSION = [[60, 20, 0, 0], [5, 15, 0, 0], [0, 0, 0, 0], [25, 0, 0, 0]]
PERFECT = torch.diag(torch.tensor([80, 20, 0, 25])).tolist()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f" {data}"


def scored(confusion, folds=2):
    counted = Tally(torch.tensor(confusion), torch.zeros(1))
    return scores(counted, NAMES) | spread({str(fold): counted for fold in range(folds)}, NAMES)


@pytest.fixture
def report(tmp_path):
    def write(variants, examples=(), **changes):
        metrics = {
            "dataset": "streets",
            "preset": "paper",
            "frames": 4,
            "classes": NAMES,
            "warnings": [],
            "settings": {},
        }
        write_report(tmp_path / "report.html", metrics | {"variants": variants} | changes, examples, CLASSES)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


def test_tables_give_the_scores_in_percent(report):
    text = report(
        {"2d": {"pixels": scored(CONFUSION)}, "2d+graph": {"pixels": scored(PERFECT), "smoothness": [0.5, 2]}}
    ).text
    assert "2D 75.0 ± 0.0 60.0 54.0 ± 0.0 68.7 0.0" in text
    assert "road 80 70.6 100.0 82.8 100.0" in text
    assert "absent 0 \N{EN DASH} \N{EN DASH}" in text
    assert "road 75 25 st. john's <wort> 25 75 void 100" in text  # the confusion, by true class
    assert "2D + graph, fold by fold: 0.5, 2" in text


def test_f1_bars_are_as_high_as_the_scores(report):
    assert re.findall(r"height:([\d.]+)%", report({"2d": {"points": scored(CONFUSION)}}).source) == ["82.8", "54.5"]


def test_only_what_was_scored_is_shown(report):
    text = report({"model": {"points_out_of_view": scored(CONFUSION, folds=0)}}).text
    assert "Points out of view" in text
    assert not any(absent in text for absent in ("Pixels", "Points in view", "by fold", "Examples", "None"))


def test_the_users_text_stays_text_and_nothing_is_fetched(report):
    markup = '"><script src="x.js"></script>{{ 6 * 7 }}'
    example = Example(markup, markup, {markup: torch.zeros(3, 8, 16, dtype=torch.uint8)})
    page = report(
        {"2d": {"pixels": scored(PERFECT)}}, [example], dataset=markup, warnings=[markup], settings={"a": markup}
    )
    assert not {"script", "wort"} & {tag for tag, _ in page.tags}
    assert page.text.count(markup) == 7
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    assert sum(link.startswith("data:image/jpeg") for link in links) == 1
    assert all(link.startswith(("data:", "#")) for link in links)
