import re

import numpy as np
import pytest
import torch

from jointseg.checking import check_dataset


@pytest.fixture
def check(own, tmp_path, capsys):
    def run():
        errors = check_dataset(own.root, tmp_path / "out")
        return errors, capsys.readouterr().out, (tmp_path / "out/check.html").read_text(encoding="utf-8")

    return run


def test_a_sound_dataset_has_no_errors_and_true_counts(own, streets, check):
    errors, printed, page = check()
    assert errors == 0
    for member in streets.classes.members:
        pixels = sum(int(frame.labels.eq(member.ids[0]).sum()) for frame in own.frames)
        assert re.search(rf"^{member.name} +{member.ids[0]} +{pixels:,} ", printed, re.MULTILINE)
    for frame in own.frames:
        assert re.search(rf"^{frame.name} +256x96 +\d +{len(frame.cloud):,} ", printed, re.MULTILINE)
    assert page.count("data:image/jpeg") == 6 and "inverted" not in page


def test_every_problem_is_listed_at_once(own, check):
    own.edit(colums=4)
    own.edit("calib.yaml", camera_from_lidar=None)
    own.save("masks/000000.png", np.full((96, 256), 99, dtype=np.uint8))
    own.save("masks/stray.png", np.zeros((2, 2), dtype=np.uint8))
    (own.root / "lidar/000000.bin").write_bytes(b"12345")
    (own.root / "camera/000001.png").write_bytes(b"not a picture")
    (own.root / "folds.csv").write_text("frame,group\n000000,a\n")
    errors, printed, page = check()
    causes = ["`colums`", "no extrinsic", "value 99", "stray.png", "truncated", "corrupt", "no row for frame 000001"]
    assert errors == len(causes)
    assert all(cause in printed and cause in page for cause in causes)


def test_a_folder_that_cannot_be_opened_is_one_error(own, check):
    (own.root / "dataset.yaml").write_text("images: [camera")
    errors, printed, _ = check()
    assert errors == 1 and "dataset.yaml" in printed


def test_an_inverted_extrinsic_is_one_error_and_is_drawn_both_ways(own, check):
    own.edit("calib.yaml", camera_from_lidar={"matrix": own.frames[0].camera.camera_from_lidar.inverse().tolist()})
    errors, printed, page = check()
    assert errors == 1 and "the extrinsic is inverted" in printed
    assert "with the extrinsic inverted" in page


def test_a_doubtful_extrinsic_is_a_warning_and_is_drawn_both_ways(own, check):
    for frame in own.frames:  # a cloud with no ground
        own.save(f"lidar/{frame.name}.bin", np.random.default_rng(0).uniform(-20, 20, (2000, 4)).astype(np.float32))
    own.edit(point_columns=4)
    errors, printed, page = check()
    assert errors == 0 and "cannot be told from the scans" in printed
    assert "with the extrinsic inverted" in page


def test_a_scan_with_another_intensity_scale_is_an_error(own, check):
    cloud = own.frames[1].cloud
    own.save("lidar/000001.bin", torch.column_stack([cloud.xyz, cloud.intensity * 255]))
    errors, printed, _ = check()
    assert errors == 1 and re.search(r"000001\.bin: its intensity.*another scale", printed)


def test_an_unused_class_only_warns_and_its_name_stays_text(own, streets, check):
    name = "<script>alert(1)</script> [/b]"
    own.edit(classes={member.ids[0]: member.name for member in streets.classes.members} | {900: name})
    errors, printed, page = check()
    assert errors == 0 and re.search(rf"warning: no pixels.*{re.escape(name)}", printed)
    assert "<script>" not in page and "&lt;script&gt;" in page
