from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jointseg import Segmenter, open_dataset
from jointseg.cli import run
from jointseg.cli.experiment import Experiment
from jointseg.datasets.synthetic import SyntheticStreets
from jointseg.extraction import Extractor
from jointseg.geometry.cloud import PointCloud
from jointseg.model.network import Sight
from jointseg.training.learner import Learner
from jointseg.training.module import Training
from tests.pipeline.folders import QUICK, drop_keys


def train(root, out, *flags):
    run("train", [f"--data.root={root}", f"--out={out}", *QUICK, *flags])
    return load_file(out / "model.safetensors")


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_training_leaves_a_picture_its_settings_and_tensorboard_logs(runs):
    assert (runs["fast"] / "example.png").stat().st_size > 10_000
    assert yaml.safe_load((runs["fast"] / "config.yaml").read_text())["model"]["crf"]["pairwise"] == "learned"
    tags = EventAccumulator(str(runs["fast"] / "tensorboard/version_0")).Reload().Tags()
    assert {"loss", "loss/2d+3d+graph", "pixels_iou/road", "points_f1/car"} <= set(tags["scalars"])
    assert tags["images"] == ["example"]


def test_every_part_of_the_learned_graph_is_trained(fast):
    model = fast.trained.models["2d+3d"]
    assert set(model.pairwise.weights) == {"regions", "voxels", "cross"}
    assert model.pairwise.departure.abs().max() > 0
    assert all(each.weight.abs().max() > 0 for each in model.refinements.values())
    assert all((each.second.bias + 0.7).abs().max() > 1e-3 for each in model.pairwise.weights.values())


def test_an_interrupted_run_keeps_the_old_model_and_resumes_to_the_same_result(runs, streets, tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(b"earlier")
    step = Training.training_step

    def interrupted(self, *arguments):
        if self.global_step == 60:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(Training, "training_step", interrupted)
        patch.setattr("signal.signal", lambda *_: None)  # Lightning would leave Ctrl-C ignored
        train(streets, tmp_path, "--trainer.max_epochs=2")
    assert stop.value.code and (tmp_path / "model.safetensors").read_bytes() == b"earlier"

    run("train", [f"--config={tmp_path / 'config.yaml'}", f"--ckpt_path={tmp_path / 'checkpoints/last.ckpt'}"])
    assert same(load_file(tmp_path / "model.safetensors"), load_file(runs["fast"] / "model.safetensors"))


def test_the_seed_decides_the_model(runs, streets, tmp_path):
    flags = "--preset=paper", "--trainer.max_epochs=2", f"--data.cache={tmp_path / 'cold'}"
    first = load_file(runs["paper"] / "model.safetensors")
    assert same(first, train(streets, tmp_path, *flags))
    assert not same(first, train(streets, tmp_path, *flags, "--seed_everything=1"))


def test_a_checkpoint_of_another_run_or_no_checkpoint_is_refused(runs, streets, tmp_path):
    with pytest.raises(SystemExit, match=r"last\.ckpt: .*other settings"):
        train(streets, tmp_path, f"--ckpt_path={runs['paper'] / 'checkpoints/last.ckpt'}")
    with pytest.raises(SystemExit, match=r"example\.png: .*not a jointseg checkpoint"):
        train(streets, tmp_path, f"--ckpt_path={runs['paper'] / 'example.png'}")


def test_a_checkpoint_is_refused_once_the_labels_have_changed(runs, own_streets, tmp_path):
    (own_streets / "masks/000000.png").write_bytes((own_streets / "masks/000001.png").read_bytes())
    with pytest.raises(SystemExit, match="other frames or labels"):
        train(own_streets, tmp_path, f"--ckpt_path={runs['fast'] / 'checkpoints/last.ckpt'}")


def test_a_users_config_is_not_overwritten_and_max_steps_is_not_cut_short(streets, tmp_path):
    text = "# mine\npreset: paper\ntrainer: {max_steps: 350, enable_progress_bar: false}\n"
    (tmp_path / "config.yaml").write_text(text)
    run("train", [f"--config={tmp_path / 'config.yaml'}", f"--data.root={streets}", f"--out={tmp_path}"])
    assert (tmp_path / "config.yaml").read_text() == text
    assert torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)["global_step"] == 350


def test_a_filler_intensity_is_not_learned_from(own_streets, streets, tmp_path):
    for path in own_streets.glob("lidar/*.npy"):
        np.save(path, np.load(path) * [1, 1, 1, 0] + [0, 0, 0, 0.3])
    train(own_streets, tmp_path)
    frame = open_dataset(streets)[0]
    labels = Segmenter.load(tmp_path / "model.safetensors", "cpu").predict(frame).point_labels
    assert (labels == frame.point_labels).float().mean() > 0.7


def test_the_cache_is_reused_until_an_input_or_a_setting_changes(own_streets, tmp_path, monkeypatch):
    extracted, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda self, frames: extracted.append(1) or extract(self, frames))

    def extractions(*flags):
        extracted.clear()
        experiment = Experiment("train", [f"--data.root={own_streets}", f"--data.cache={tmp_path / 'cache'}", *flags])
        classes = experiment.data.open()
        experiment.data.extract(Extractor(experiment.settings.features, torch.device("cpu")), classes)
        return len(extracted), experiment.data.store.entries

    count, entries = extractions()
    assert (count, extractions("--model.unary.hidden=3")[0]) == (6, 0)
    (own_streets / "masks/000000.png").write_bytes((own_streets / "masks/000001.png").read_bytes())
    count, changed = extractions()
    assert count == 0 and not torch.equal(changed[0].class_shares, entries[0].class_shares)
    (own_streets / "camera/000000.png").write_bytes((own_streets / "camera/000001.png").read_bytes())
    damaged = tmp_path / f"cache/{entries[3].graph_key}.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:5000])
    assert extractions()[0] == 2
    assert extractions("--model.features.voxel_size=0.4")[0] == 6


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_flags_override_the_config_which_overrides_the_preset(tmp_path, order):
    (tmp_path / "mine.yaml").write_text("model:\n  unary: {hidden: 7, shrinkage: 0.2}\n")
    flags = ["--preset=accurate", f"--config={tmp_path / 'mine.yaml'}", "--model.unary.hidden=9"]
    unary = Experiment("train", [flags[index] for index in order]).settings.unary
    assert (unary.hidden, unary.shrinkage, unary.learning_rate) == (9, 0.2, 0.005)


@pytest.mark.parametrize(("without", "models"), [("labels", 2), ("point_labels", 2), ("points", 1)])
def test_pixel_labels_or_point_labels_or_images_alone_are_enough(own_streets, streets, tmp_path, without, models):
    drop_keys(own_streets, without, *(["calibration", "point_labels"] if without == "points" else []))
    train(own_streets, tmp_path)
    segmenter, frame = Segmenter.load(tmp_path / "model.safetensors", "cpu"), open_dataset(streets)[0]
    prediction = segmenter.predict(frame)
    counted = prediction.point_seen if without == "points" else frame.cloud.valid
    assert len(segmenter.trained.models) == models
    assert (prediction.point_labels == frame.point_labels)[counted].float().mean() > 0.7


def test_after_point_labels_alone_regions_with_no_point_are_labelled_from_the_image(own_streets, tmp_path):
    drop_keys(own_streets, "labels")
    train(own_streets, tmp_path, "--preset=paper")
    segmenter, frame = Segmenter.load(tmp_path / "model.safetensors", "cpu"), open_dataset(own_streets)[0]
    ground = frame.cloud.xyz[:, 2] < -1
    low_scan = replace(frame, cloud=PointCloud(frame.cloud.xyz[ground]))
    joint, alone = segmenter.predict([low_scan, replace(frame, cloud=None)])
    assert torch.equal(joint.labels[:20], alone.labels[:20]) and not torch.equal(joint.labels, alone.labels)


def test_held_out_unaries_know_nothing_of_their_fold_not_even_its_statistics(streets):
    experiment = Experiment("train", [f"--data.root={streets}"])
    data = experiment.data
    data.extract(Extractor(experiment.settings.features, torch.device("cpu")), data.open())
    data.train_on(range(6), 3)
    learner = Learner(experiment.settings, data, with_scan=True)
    for kind, sample in learner.samples.items():
        for fold, unaries in learner.held_out.items():
            others = sample.features[sample.inner_fold != int(fold)]
            assert ((unaries[kind].whitening.mean - others.mean(0)).abs() <= 0.03 * others.std(0) + 1e-5).all()
            assert ((learner.model.unaries[kind].whitening.mean - others.mean(0)).abs() > 0.03 * others.std(0)).any()


def test_points_out_of_view_get_a_confidence_of_their_own_even_from_image_masks_alone(own_streets, tmp_path):
    drop_keys(own_streets, "point_labels")
    train(own_streets, tmp_path, "--trainer.max_epochs=2")
    segmenter = Segmenter.load(tmp_path / "model.safetensors", "cpu")
    frames = SyntheticStreets(frames=6, seed=5, size=(96, 256), azimuth_steps=360)[:]
    truth = torch.cat([frame.point_labels for frame in frames])

    def predicted(field):
        return torch.cat([getattr(each, field) for each in segmenter.predict(frames)])

    confidence, seen = predicted("point_confidence"), predicted("point_seen")
    excess = confidence - (predicted("point_labels") == truth).float()
    assert abs(excess[~seen & (truth != 0)].mean()) < 0.1
    segmenter.trained.models["2d+3d"].sharpness[:, Sight.UNSEEN_VOXEL] /= 2
    changed = predicted("point_confidence") != confidence
    assert not changed[seen].any() and changed[~seen].float().mean() > 0.8


def test_one_frame_is_enough(own_streets, tmp_path):
    for path in own_streets.glob("*/00000[1-5].*"):
        path.unlink()
    train(own_streets, tmp_path)
    frame = open_dataset(own_streets)[0]
    assert (
        Segmenter.load(tmp_path / "model.safetensors", "cpu").predict(frame).labels == frame.labels
    ).float().mean() > 0.8


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.crf.inference=sum_product", "--data.batch_size=2", "--trainer.limit_train_batches=6"],
        ["--preset=paper", "--model.crf.inference=max_product", "--model.features.position=true"],
        ["--trainer.fast_dev_run=true"],
    ],
)
def test_other_settings_give_finite_models(streets, tmp_path, flags):
    assert all(tensor.isfinite().all() for tensor in train(streets, tmp_path, *flags).values())
