import errno
import os
import shutil
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from mote_edge import Classifier, MoteError, read_image
from mote_edge.models.backbone.network import Network
from mote_edge.models.recipe import ExpertSettings, Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.resizing import resize_and_crop
from mote_edge.runtime.package.staging import writing
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.datasets import cut_into_tasks, read_dataset
from mote_edge.train.data.loading import Loader, View
from mote_edge.train.features import Extractor
from mote_edge.train.fit import adapter as fitting
from mote_edge.train.sequence import learn_sequence
from mote_edge.train.trainer import TrainOptions, training
from tests.conftest import an_expert_for_every_task, must
from tests.miniatures import (
    COLOURS,
    contents,
    extract_features,
    fit,
    load_backbone,
    picture,
    random_adapters,
    save_backbone,
    write_classes,
    write_photo,
)
from tests.shelves import shelf

CPU = Compute(torch.device("cpu"))


@pytest.fixture
def add(cli, backbone, tmp_path):
    def run(images, *flags, model=tmp_path / "model"):
        return cli("train", "add", images, "--model", model, "--backbone", backbone, "--epochs", 2, *flags)

    return run


def pixels_of(paths):
    return np.stack([resize_and_crop(read_image(path), 32, 0.875) for path in paths])


def test_a_task_needs_no_earlier_photos_and_rewrites_no_earlier_file(add, tmp_path):
    assert (
        add(write_classes(tmp_path / "first", ["red", "green"]), "--task", "warm", "--experts", "full").status
        == 0
    )
    shutil.rmtree(tmp_path / "first")
    before = {path: (path.stat().st_ino, path.read_bytes()) for path in (tmp_path / "model").glob("*.npz")}
    assert len(before) == 2
    assert "4 classes in 2 tasks" in add(write_classes(tmp_path / "second", ["blue", "pink"])).out
    assert before == {path: (path.stat().st_ino, path.read_bytes()) for path in before}
    must("export", "build", "--model", tmp_path / "model", "--bundle", tmp_path / "bundle")
    with Classifier(tmp_path / "bundle") as classifier:
        answers = [classifier.classify(picture(colour, 70)) for colour in ("red", "pink")]
    assert [(each.label, each.class_id, each.task) for each in answers] == [
        ("red", 1, "warm"),
        ("pink", 3, "task-2"),
    ]


def test_a_seed_gives_the_same_bytes(add, dataset, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        add(dataset / "train", "--seed", seed, "--experts", "full", model=tmp_path / name)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def separation(backbone, adapter, classes):
    """The mean cosine between classes' means: lower is further apart."""
    means = np.stack(
        [extract_features(backbone, adapter, pixels_of(each)).experts.mean(axis=(0, 1)) for each in classes]
    )
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    return (means @ means.T)[np.triu_indices(len(means), 1)].mean()


@pytest.mark.parametrize("half", [None, torch.bfloat16, torch.float16])
def test_fitting_draws_classes_apart_in_each_precision(backbone, dataset, half):
    backbone, classes = (
        load_backbone(backbone),
        [find_classes(dataset / "train")[name] for name in ("red", "pink")],
    )
    compute, work, adapters = Compute(torch.device("cpu"), half=half, workers=2), [], []
    for epochs in (0, 12):
        recipe = Recipe().changed(epochs=epochs, learning_rate=0.02, cosine_scale=1.0, batch_size=8)
        work.clear()
        adapters.append(fit(backbone, fitting.FitJob(recipe, classes, 0), compute, work.append).adapter)
    before, after = (separation(backbone, adapter, classes) for adapter in adapters)
    assert after < before - 0.1
    assert {part.dtype.name for part in adapters[1]} == {"float32"}
    assert fitting.photos_drawn(recipe, classes) == 8
    assert sum(work) == pytest.approx(fitting.fitting_work(recipe, [range(8)]))


def test_workers_keep_the_order(backbone, dataset):
    views = [
        View(path, seed, Augmentation(0.4)) for seed, path in enumerate(sorted(dataset.glob("train/*/*")))
    ]
    preprocessing = load_backbone(backbone).preprocessing
    alone, threaded = (
        torch.cat(list(Loader(preprocessing, each).batches(views)))
        for each in (CPU, Compute(CPU.device, 3, None, 2))
    )
    assert torch.equal(alone, threaded)


def test_a_prototype_is_the_mean_of_plain_photos_under_its_own_expert(models, dataset):
    model = Model.open(models("full"))
    task = model.tasks[1]
    pixels = pixels_of(find_classes(dataset / "train")[task.classes[1].name])
    features = extract_features(model.load_backbone(), model.adapters([task]), pixels)
    np.testing.assert_allclose(
        model.statistics([task]).expert.means[1], features.experts.mean(axis=(0, 1)), atol=1e-5
    )


def test_remembered_photos_keep_up_with_new_experts(backbone, dataset):
    backbone, photos = load_backbone(backbone), []
    adapters, loader = random_adapters(backbone, 3), Loader(backbone.preprocessing, CPU)
    extractor = Extractor(Network(backbone), loader, ExpertSettings("full"))
    for count, more in zip((1, 2, 3), read_dataset(dataset)[0].values(), strict=False):
        photos += more
        features = extractor.features(photos, adapters.part(slice(count)), lambda _: None, photos)
    expected = extract_features(backbone, adapters, pixels_of([photo.path for photo in photos]))
    for ours, theirs in zip(features.arrays().values(), expected.arrays().values(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_the_class_order_is_the_published_one():
    tasks = cut_into_tasks({f"{index:02}": [] for index in range(100)}, 10, 1993)
    assert list(tasks[0])[:5] == ["68", "56", "78", "08", "23"]


def test_a_sequence_prints_each_rule_after_each_task(cli, dataset, backbone, tmp_path):
    flags = ("--tasks", 4, "--model", tmp_path / "model", "--backbone", backbone, "--epochs", 1)
    header, *rows = cli("train", "sequence", dataset, *flags).out.splitlines()
    assert " ".join(header.split()) == "task classes test photos default rule class means MoTE alone"
    assert [row.split()[1:4] for row in rows[:4]] == [[str(n), str(2 * n), "100.00%"] for n in (2, 4, 5, 6)]


def test_a_stopped_sequence_goes_on_to_the_same_model(cli, model, dataset, fine_backbone, tmp_path):
    options = TrainOptions(backbone=str(fine_backbone), epochs=3)
    with an_expert_for_every_task(), training(tmp_path, options) as trainer:
        next(learn_sequence(trainer, cut_into_tasks(read_dataset(dataset)[0], 3, 1993), {}))
    with an_expert_for_every_task():
        result = cli("train", "sequence", dataset, "--tasks", 3, "--model", tmp_path)
    assert [row.split()[:3] for row in result.out.splitlines()[1:3]] == [
        ["task-2", "4", "8"],
        ["task-3", "6", "12"],
    ]
    assert contents(tmp_path) == contents(model)


def test_a_model_that_lost_its_manifest_is_not_started_again(add, model, dataset, tmp_path):
    (shutil.copytree(model, tmp_path / "model") / "manifest.json").unlink()
    add(dataset / "train").refused("damaged", "manifest.json is missing")


def test_doubtful_layouts_are_pointed_out(add, cli, backbone, tmp_path):
    write_photo(
        write_classes(tmp_path / "zip" / "fruit", ["red", "blue"]).parent / "loose.png", picture("red")
    )
    result = add(tmp_path / "zip")
    assert "learned task-1 from 8 photos: fruit" in result.out
    assert f"give {tmp_path / 'zip' / 'fruit'} instead" in result.err
    assert "left out 1 photo" in result.err
    write_classes(write_classes(tmp_path / "set", ["cyan"]) / "train", ["red", "blue"])
    flags = ("--tasks", 1, "--backbone", backbone, "--epochs", 0)
    assert (
        "left out: cyan" in cli("train", "sequence", tmp_path / "set", "--model", tmp_path / "a", *flags).err
    )
    shutil.rmtree(tmp_path / "set" / "train")
    write_photo(tmp_path / "set" / "train" / "a.png", picture("red"))
    shutil.move(tmp_path / "a", tmp_path / "set")  # a model among the classes is no class
    must("train", "sequence", tmp_path / "set", "--model", tmp_path / "b", *flags)
    assert {known.name for known in Model.open(tmp_path / "b").tasks[0].classes} == {"cyan", "train"}


def test_a_sequence_with_no_test_photos(cli, dataset, backbone, tmp_path):
    flags = ("--tasks", 2, "--model", tmp_path / "model", "--backbone", backbone, "--epochs", 0)
    assert "not measured" in cli("train", "sequence", dataset / "train", *flags).err
    assert len(Model.open(tmp_path / "model").tasks) == 2


def test_one_photo_of_one_class_as_the_first_task(add, tmp_path):
    for colour in ("red", "blue"):
        assert add(write_classes(tmp_path / colour, [colour], photos=1)).status == 0
        must("export", "build", "--model", tmp_path / "model", "--bundle", tmp_path / "bundle")
        with Classifier(tmp_path / "bundle") as classifier:
            assert classifier.classify(picture(colour, 9)).label == colour


def test_an_unreadable_photo_is_named_skipped_and_counted(add, tmp_path):
    (write_classes(tmp_path / "photos", ["red", "blue"]) / "red" / "bad.jpg").write_text("no")
    result = add(tmp_path / "photos")
    assert (result.status, "from 8 photos" in result.out) == (0, True)
    assert "bad.jpg" in result.err
    assert "skipped 1 unreadable photo" in result.err


def test_bad_input_leaves_the_model_untouched(add, cli, model, dataset, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    new = write_classes(tmp_path / "new", ["red"])
    (new / "red").rename(new / "crimson")
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken" / "mud").mkdir(parents=True)
    (tmp_path / "broken" / "mud" / "a.jpg").write_text("no")
    add(tmp_path / "nowhere").refused("does not exist")
    add(tmp_path / "empty").refused("no class folders")
    add(new / "crimson").refused("no class folders", "<class>")
    add(tmp_path / "broken").refused("no readable photo for mud")
    add(dataset).refused("already knows")
    add(write_classes(tmp_path / "again", ["red"])).refused("already knows red", "rename")
    add(new, "--task", "task-1").refused("already has a task")
    add(new, "--task", " ").refused("--task is empty")
    add(new, "--size", 64).refused("--size 32")
    add(new, "--experts", "full").refused("--experts routed")
    add(new, "--epochs", "-1").refused("whole number")
    add(new, "--device", "cuda").refused("no such GPU", "--device cpu")
    add(new, "--device", "tpu").refused("no device")
    add(new, "--backbone", save_backbone(tmp_path / "other", seed=1)).refused("other weights")
    cli("train", "sequence", dataset, "--tasks", 7, "--model", tmp_path / "model").refused("6 classes into 7")
    cli("train", "sequence", dataset, "--tasks", 2, "--model", tmp_path / "model").refused("already knows")
    with writing(tmp_path / "model"):
        add(new).refused("another command is writing")
    assert contents(tmp_path / "model") == contents(model)


def test_a_full_disk_leaves_the_model_untouched(add, tmp_path, monkeypatch):
    add(write_classes(tmp_path / "first", ["red"]))
    before = contents(tmp_path / "model")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    add(write_classes(tmp_path / "second", ["blue"])).refused("No space left")
    assert contents(tmp_path / "model") == before


def test_running_out_of_memory_names_the_flag(add, dataset, tmp_path, monkeypatch):
    run = Network.features

    def small_gpu(self, pixels, experts=None):
        if len(pixels) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return run(self, pixels, experts)

    monkeypatch.setattr(Network, "features", small_gpu)
    add(dataset / "train").refused("out of memory", "Lower --micro-batch from 8")
    assert add(dataset / "train", "--micro-batch", 2).status == 0


@pytest.mark.parametrize(("capability", "half"), [((7, 5), torch.float16), ((8, 7), torch.bfloat16)])
def test_auto_takes_a_gpu_with_mixed_precision(monkeypatch, capability, half):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "set_device", Mock(side_effect=RuntimeError("no kernel image")))
    assert Compute.choose("auto", None).device.type == "cpu"  # as this GPU cannot run anything
    with pytest.raises(MoteError, match="cannot use the GPU"):
        Compute.choose("cuda", None)
    monkeypatch.setattr("mote_edge.train.compute._start", lambda _: None)
    compute = Compute.choose("auto", None)
    assert (str(compute.device), compute.half, compute.workers > 0) == ("cuda:0", half, True)


def test_a_model_keeps_a_backbone_that_was_given_as_a_file(cli, tmp_path):
    flags = ("--model", tmp_path / "model", "--epochs", 1)
    weights = save_backbone(tmp_path / "weights") / "model.safetensors"
    must("train", "add", write_classes(tmp_path / "a", list(COLOURS)[:2]), "--backbone", weights, *flags)
    shutil.rmtree(tmp_path / "weights")
    assert cli("train", "add", write_classes(tmp_path / "b", list(COLOURS)[2:]), *flags).status == 0


def test_a_plain_photo_meets_the_frozen_backbone_once(add, tmp_path, monkeypatch):
    add(shelf(tmp_path / "first", 3, lime="green", oil="yellow"), "--experts", "full")
    seen, frozen = Counter(), Network.features

    def counting(self, pixels, experts=None):
        seen.update(image.numpy().tobytes() for image in pixels)
        return frozen(self, pixels, experts)

    monkeypatch.setattr(Network, "features", counting)
    photos = shelf(tmp_path / "second", 30, apple="red", milk="blue")
    assert "accuracy on 12 held-out photos" in add(photos, "--mirror", "yes").out  # spares a look
    assert {seen[image.tobytes()] for image in pixels_of(photos.glob("*/*"))} == {1}
