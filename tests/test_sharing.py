"""The adapter that a model's first task trains for all tasks."""

import itertools
import shutil

import numpy as np
import pytest

from mote_edge import Classifier, ModelFolder
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.network import Network
from mote_edge.models.backbone.reading import Reading
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.encoder.features import unit
from mote_edge.train import fitter, trainer
from mote_edge.train.data.checking import check_photos
from mote_edge.train.features import Extractor
from mote_edge.train.fit.adapter import fitting_work
from mote_edge.train.fit.shared_adapter import plan_sharing
from tests.conftest import must
from tests.miniatures import COLOURS, manifest, picture, save_backbone, write_classes, write_photo

FIRST = list(COLOURS)[:5]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("first"), FIRST, photos=10)


@pytest.fixture(scope="module")
def taught(tmp_path_factory, first, backbone):
    folder = tmp_path_factory.mktemp("model")
    must("train", "add", first, "--model", folder, "--backbone", backbone, "--epochs", 2)
    return folder


@pytest.fixture
def folder(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "model")


def test_training_and_the_bundle_see_through_the_same_trained_adapter(taught, tmp_path):
    model, seen = Model.open(taught), []
    assert np.abs(model.load_backbone().shared.up).max() > 1e-3
    ModelFolder(taught).export(tmp_path / "bundle")

    def rule(features, knowledge):
        seen.append(features.class_token[0])
        return features.class_token @ knowledge.frozen_prototypes.T

    with Classifier(tmp_path / "bundle", rule=rule) as classifier:
        for seed in range(10):
            classifier.classify(picture("blue", seed))
    prototype = model.class_statistics(model.tasks).frozen_prototypes[0]
    np.testing.assert_allclose(np.mean(seen[-10:], axis=0), prototype, atol=1e-4)


@pytest.mark.parametrize(("classes", "photos", "flags"), [(4, 10, ()), (5, 9, ()), (5, 10, ("--epochs", 0))])
def test_a_small_first_task_trains_none_and_no_later_task_does(
    cli, backbone, tmp_path, classes, photos, flags
):
    small, model = write_classes(tmp_path / "small", FIRST[:classes], photos), ("--model", tmp_path / "model")
    assert "no later task can" in cli("train", "add", small, *model, "--backbone", backbone, *flags).out
    large = write_classes(tmp_path / "large", FIRST, 10, seed=20)
    for colour in FIRST:
        (large / colour).rename(large / f"new {colour}")
    must("train", "add", large, *model, "--epochs", 1)
    assert [task.shared_adapter for task in Model.open(tmp_path / "model").tasks] == [None, None]


def test_it_outlives_the_first_task_and_later_bundles_keep_their_backbone_file(cli, folder, tmp_path):
    model, shared = ModelFolder(folder), Model.open(folder).shared_adapter
    model.export(tmp_path / "before")
    model.add(write_classes(tmp_path / "pink", ["pink"]))
    assert "the shared adapter stays" in cli("train", "remove", "--task", "task-1", "--model", folder).out
    model.purge()
    assert model.info().shared_adapter
    model.export(tmp_path / "after")
    assert Model.open(folder).shared_adapter == shared
    assert manifest(tmp_path / "after")["backbone"] == manifest(tmp_path / "before")["backbone"]


def test_it_goes_with_the_last_task_and_comes_back_with_undo(folder, tmp_path):
    model, shared = ModelFolder(folder), Model.open(folder).shared_adapter
    model.remove(task="task-1")
    model.add(write_classes(tmp_path / "pink", ["pink"]))
    assert Model.open(folder).load_backbone().shared is None
    model.undo()
    model.undo()
    assert Model.open(folder).shared_adapter == shared
    model.remove(task="task-1")
    model.purge()
    assert not (folder / shared).exists()


def test_a_sequence_measures_through_it(cli, backbone, tmp_path, monkeypatch):
    write_classes(tmp_path / "data" / "train", FIRST, 10)
    write_classes(tmp_path / "data" / "test", FIRST, 1, seed=50)
    used, features = [], Extractor.features
    monkeypatch.setattr(
        Extractor, "features", lambda *given, **named: used.append(given[0]) or features(*given, **named)
    )
    must(
        "train",
        "sequence",
        tmp_path / "data",
        "--tasks",
        1,
        "--model",
        tmp_path / "m",
        "--backbone",
        backbone,
    )
    assert np.array_equal(used[-1].network.shared.up, Model.open(tmp_path / "m").load_backbone().shared.up)


def test_a_sequence_says_so_too_when_its_first_task_is_too_small(cli, backbone, dataset, tmp_path):
    result = cli(
        "train", "sequence", dataset, "--tasks", 3, "--model", tmp_path, "--backbone", backbone, "--epochs", 1
    )
    assert result.err.count("too small to train the shared adapter, and no later task can") == 1


def test_on_a_coarse_grid_it_learns_the_class_token_of_a_finer_one(first, tmp_path, monkeypatch):
    backbone = save_backbone(tmp_path / "vit", img_size=48, depth=2)

    def tokens(loaded):
        pixels = np.stack([loaded.preprocessing(picture(colour, seed=99)) for colour in FIRST])
        return unit(Network(loaded).features(pixels).class_token)

    def distance(name):
        ModelFolder(tmp_path / name, backbone=backbone, size=16, mirror="no").add(first)
        coarse = Model.open(tmp_path / name).load_backbone()
        return 1 - (tokens(coarse) * tokens(coarse.plain(6))).sum(axis=1).mean()

    distilled = distance("distilled")
    monkeypatch.setattr(trainer, "plan_sharing", lambda *given: plan_sharing(*given)._replace(teacher=None))
    assert distilled < 0.9 * distance("from labels")


@pytest.mark.parametrize(
    ("size", "epochs", "rate", "teacher", "work"),
    [
        (56, 9, 4e-3, 224, 1),
        (98, 9, 4e-3, 224, 1),
        (112, 3, 1e-3, None, 1),
        (252, 3, 1e-3, None, 1 / 4),
        (266, 3, 4e-3, None, 1),
    ],
)
def test_it_learns_more_on_a_coarse_grid_or_from_much_enlarged_photos(
    first, tmp_path, size, epochs, rate, teacher, work
):
    classes = check_photos(find_classes(first), first).values()  # of 64 px
    spec, file = find_backbone(str(save_backbone(tmp_path / "vit", img_size=224, patch_size=14, depth=2)))
    backbone = Backbone(spec, file, size, Reading())
    plan = plan_sharing(Recipe(), classes, backbone)
    schedule = plan.recipe.schedule
    assert (schedule.epochs, schedule.learning_rate, plan.teacher) == (epochs, rate, teacher)
    assert plan.work == work * fitting_work(plan.recipe, classes)
    assert plan_sharing(Recipe().changed(epochs=2), classes, backbone).recipe.schedule.epochs == 2


@pytest.mark.parametrize(("side", "seen"), [(48, 64), (32, 128)])
def test_it_is_trained_at_half_size_unless_the_photos_are_much_enlarged(
    backbone, tmp_path, monkeypatch, side, seen
):
    for colour, seed in itertools.product(FIRST, range(10)):
        write_photo(tmp_path / "photos" / colour / f"{seed}.png", picture(colour, seed)[:side, :side])
    sizes, fit = [], fitter.fit_together

    def noting(network, loader, *rest):
        sizes.append(loader.preprocessing.size)
        return fit(network, loader, *rest)

    monkeypatch.setattr(fitter, "fit_together", noting)
    ModelFolder(tmp_path / "model", backbone=backbone, size=128, epochs=1, mirror="no", max_experts=0).add(
        tmp_path / "photos"
    )
    assert sizes == [seen]
