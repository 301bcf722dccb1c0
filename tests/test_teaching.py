"""Tasks as users bring them, and what training says of them."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from mote_edge import ModelFolder
from mote_edge.models.recipe import RECIPES
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.clusters import MOST_CLUSTERS, with_cluster
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import some_images
from mote_edge.runtime.integrations.video import open_video
from mote_edge.train import fitter, report
from mote_edge.train.compute import Compute
from mote_edge.train.data.loading import Loader
from mote_edge.train.fit import adapter as fitting
from mote_edge.train.rows import summarise_class
from tests.conftest import must
from tests.miniatures import fit, load_backbone
from tests.shelves import product, shelf
from tests.test_looks import cloud


@pytest.fixture
def train(cli, backbone, tmp_path):
    def run(command, images, *flags):
        flags = (*flags, "--epochs", 1) if command == "add" else flags
        result = cli("train", command, images, "--model", tmp_path / "model", "--backbone", backbone, *flags)
        assert result.status == 0, result.err
        return result

    return run


@pytest.fixture
def jobs(monkeypatch):
    seen, real = [], fitter.fit_together
    monkeypatch.setattr(fitter, "fit_together", lambda *given: seen.append(given[2]) or real(*given))
    return seen


def test_accuracy_is_of_photos_that_neither_expert_nor_prototypes_had(train, jobs, tmp_path, monkeypatch):
    measured, tallies = [], report._tallies
    monkeypatch.setattr(report, "_tallies", lambda *given: measured.append(given) or tallies(*given))
    photos = shelf(shelf(tmp_path / "photos", 30, apple="red", milk="blue"), 3, lime="green")
    out = train("add", photos, "--experts", "full").out
    assert "accuracy on 12 held-out photos: 100.0%\n  too few to tell for lime" in out
    ((_, learned, (knowledge,)),), (job,) = measured, jobs
    held_out = {photo.path for each in learned.held_out.values() for photo in each}
    assert {path for paths in job.classes for path in paths} == set(photos.glob("*/*")) - held_out
    assert knowledge.statistics.counts.tolist() == [24, 3, 24]
    assert [each.photos for each in ModelFolder(tmp_path / "model").info().tasks[0].classes] == [30, 3, 30]


def test_a_look_alike_that_comes_alone_is_named_and_measured_against_the_old_classes(backbone, tmp_path):
    model = ModelFolder(tmp_path / "model", backbone=backbone, epochs=1)
    model.add(shelf(tmp_path / "first", 40, apple="red", milk="blue"))
    distinct = model.add(shelf(tmp_path / "second", 60, lime="green"))
    assert (distinct.accuracy, distinct.confusions) == (1, {})
    assert "point to no confusion, but can miss one" in str(distinct)
    twin = model.add(shelf(tmp_path / "third", 100, seed=500, tomato="red"))
    assert twin.confusions == {"tomato": ("apple",)}
    assert twin.accuracy == twin.per_class["tomato"] < 1
    assert "tomato may be confused with apple" in str(twin)
    assert f"weakest: tomato {round(20 * twin.accuracy)} of 20" in str(twin)
    together = model.extend(shelf(tmp_path / "fourth", 9, seed=900, apple="red", tomato="red", milk="blue"))
    assert together.confusions == {"apple": ("tomato",), "tomato": ("apple",)}


def test_extending_says_what_the_new_look_gained(train, tmp_path):
    train("add", shelf(tmp_path / "first", 20, juice="red", milk="blue", lime="green"))
    out = train("extend", shelf(tmp_path / "new", 50, juice="cyan")).out
    assert "extended juice with 50 photos\naccuracy on 10 held-out photos: 100.0% (0.0% before)" in out


def test_few_photos_are_too_few_to_tell_and_one_in_two_classes_is_pointed_out(train, tmp_path):
    photos = shelf(tmp_path / "photos", 6, apple="red", milk="blue")
    shutil.copy(photos / "apple" / "0.png", photos / "milk" / "stray.png")
    result = train("add", photos)
    assert "too few to tell. That takes about 50 different photos" in result.out
    assert f"in two classes: {photos / 'apple' / '0.png'} and {photos / 'milk' / 'stray.png'}" in result.err


@pytest.mark.parametrize("recipe", ["mote-paper", "tuna-paper"])
def test_a_paper_recipe_trains_an_expert_on_every_photo(train, jobs, tmp_path, recipe):
    photos = shelf(tmp_path / "photos", 25, apple="red", milk="blue")
    assert "trains on every photo" in train("add", photos, "--recipe", recipe).out
    assert "prototypes alone" not in train("add", shelf(tmp_path / "one", 1, lime="green")).out
    assert [list(map(len, job.classes)) for job in jobs] == [[25, 25], [1]]


def test_a_task_that_an_expert_would_not_help_gets_prototypes_alone(train, jobs, tmp_path):
    out = train("add", shelf(tmp_path / "one", 9, apple="red"), "--experts", "full").out
    assert "task-1 has prototypes alone: an expert learns to tell a task's classes apart" in out
    assert "nothing to tell apart yet" in out
    few = shelf(shelf(tmp_path / "few", 2, milk="blue"), 9, lime="green")
    assert "prototypes alone: an expert needs two classes of at least 3 photos" in train("add", few).out
    assert "prototypes alone" not in train("add", shelf(tmp_path / "enough", 3, jam="pink", oil="yellow")).out
    late = shelf(tmp_path / "late", 3, a="cyan", b="red")
    assert "at its limit of experts" in train("add", late, "--max-experts", 1).out
    train("extend", tmp_path / "one")
    assert [task.expert for task in ModelFolder(tmp_path / "model").info().tasks] == [
        False,
        False,
        True,
        False,
    ]
    assert len(jobs) == 1


def test_a_sequence_learns_what_adding_its_tasks_does_and_measures_nothing(
    train, backbone, tmp_path, monkeypatch
):
    photos = shelf(tmp_path / "set", 30, apple="red", lime="green", milk="blue", oil="yellow")
    for name in ("apple", "oil"):
        video = open_video(photos / name / "clip.mp4", 2, product("red", 0))
        for seed in range(8):
            video.write(product({"apple": "red", "oil": "yellow"}[name], 700 + seed + 50 * len(name)))
        video.release()
    with monkeypatch.context() as patch:
        patch.setattr(report, "_tallies", None)
        flags = ("--tasks", 2, "--backbone", backbone, "--epochs", 1, "--seed", 3)
        must("train", "sequence", photos, "--model", tmp_path / "sequence", *flags)
    sequence = Model.open(tmp_path / "sequence")
    orders = [[known.name for known in task.classes] for task in sequence.tasks]
    assert orders != list(map(sorted, orders))
    for index, names in enumerate(orders):
        for name in names:
            shutil.copytree(photos / name, tmp_path / str(index) / name)
        assert "held-out photos: 100.0%" in train("add", tmp_path / str(index), "--seed", 3).out
    added = Model.open(tmp_path / "model")
    assert [task.adapter for task in added.tasks] == [task.adapter for task in sequence.tasks]
    ours, theirs = (model.class_statistics(model.tasks) for model in (added, sequence))
    assert np.array_equal(
        ours.prototypes[np.argsort(ours.labels)], theirs.prototypes[np.argsort(theirs.labels)]
    )


def test_twenty_thousand_photos_beside_five_are_drawn_evenly_and_capped(backbone, monkeypatch):
    drawn, work = [], []

    def pixels(_, views):
        drawn.extend(view.path for view in views)
        yield from torch.zeros(len(views), 32, 32, 3, dtype=torch.uint8).split(32)

    monkeypatch.setattr(Loader, "batches", pixels)
    classes = [
        [Path(name, str(index)) for index in range(size)] for name, size in (("big", 20_000), ("small", 5))
    ]
    recipe, backbone = RECIPES["default"].changed(epochs=1), load_backbone(backbone)
    fit(backbone, fitting.FitJob(recipe, classes, 0), Compute(torch.device("cpu"), 32), work.append)
    assert Counter(path.parent.name for path in drawn) == {"big": 103, "small": 103}
    assert len(set(drawn)) == 103 + 5
    assert {path.parent.name for path in drawn[:16]} == {"big", "small"}
    assert fitting.photos_drawn(recipe, classes) == 206
    assert sum(work) == pytest.approx(fitting.fitting_work(recipe, [range(103)] * 2))


def test_neither_of_a_large_and_a_tiny_class_is_swamped(backbone, tmp_path):
    model = ModelFolder(tmp_path / "model", backbone=backbone, epochs=1, micro_batch=32)
    photos = shelf(shelf(tmp_path / "photos", 600, apple="red"), 5, milk="blue")
    assert model.add(photos).per_class == {"apple": 1, "milk": 1}


def test_a_large_class_is_summarised_in_parts_from_all_its_photos():
    features, asked = cloud(0, 20_000), []

    def extract(photos):
        asked.append(len(photos))
        return some_images(features, photos)

    whole, spared = summarise_class(0, list(range(20_000)), extract, RECIPES["default"], range(600))
    assert (max(asked), sum(asked)) == (512, 20_000)
    for row, first in ((whole, 0), (spared, 600)):
        assert row.counts.tolist() == [20_000 - first]
        assert row.descriptor.means[0] == pytest.approx(
            features.wide[first:].mean(axis=0, dtype=float), abs=1e-6
        )
        assert row.descriptor.variances[0] == pytest.approx(features.wide[first:].var(axis=0).sum(), rel=1e-3)


def test_looks_merge_when_alike_and_stay_bounded():
    def look(seed, photos, centre):
        return Statistics.of_class(0, cloud(seed, photos, centre), 4)

    looks = with_cluster(look(0, 3000, centre=100), look(1, 200, centre=100))
    assert looks.counts.tolist() == [3200]
    for index in range(30):
        new = look(2 + index, 20, centre=index)
        looks = with_cluster(looks, new)
        assert len(looks.counts) == min(index + 2, MOST_CLUSTERS)
        assert np.array_equal(looks.descriptor.means[-1], new.descriptor.means[0])
    assert looks.counts.sum() == 3200 + 30 * 20
