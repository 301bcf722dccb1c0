"""Statistics for finding of recipe 2, whose colours were in other bins."""

import shutil

import cv2
import numpy as np
import pytest

from mote_edge.runtime.classes.statistics import Moments
from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.encoder.features import softmax, unit
from mote_edge.runtime.heads.find.head import FindHead
from mote_edge.runtime.package.migrations import manifests
from mote_edge.runtime.package.migrations.object_statistics import present_object_statistics
from mote_edge.runtime.system.arrays import read_arrays
from tests.conftest import ROOT, must
from tests.discs import scene
from tests.taught import opened

WIDTH = 384


def old_colours(view):
    """The histogram as recipe 2 took it."""
    logs = np.log(cv2.resize(view, (28, 28), interpolation=cv2.INTER_AREA).reshape(-1, 3) + 8.0)
    along = softmax(-0.5 * (((np.arange(28) + 0.5) / 28 - 0.5) / 0.2) ** 2)
    first, second = (
        softmax(-np.square((ratio.clip(bins[0], bins[-1])[:, None] - bins) / (bins[1] - bins[0])))
        for ratio, bins in zip(
            -np.diff(logs).T, (np.linspace(-1, 1.6, 14), np.linspace(-1, 2, 12)), strict=True
        )
    )
    return 0.4 * np.sqrt((np.outer(along, along).reshape(-1, 1) * first).T @ second).ravel()


@pytest.mark.parametrize("colour", [(200, 120, 40), (150, 150, 150), (60, 140, 70), (170, 40, 50)])
def test_migrated_colours_are_nearly_those_that_the_pictures_would_give(colour):
    random = np.random.default_rng(0)
    patches = colour * random.lognormal(0, 0.12, (20, 12, 12, 3)) * random.lognormal(0, 0.1, (20, 1, 1, 3))
    views = patches.clip(0, 255).astype(np.uint8).repeat(14, axis=1).repeat(14, axis=2)
    tokens = random.normal(0, 0.01, (20, WIDTH)).astype(np.float32)
    old, new = (
        Moments.of_class(np.hstack([tokens, colours]).astype(np.float32), 8)
        for colours in (list(map(old_colours, views)), ColourBins(168, WIDTH, 0.3)(views))
    )
    stored = {f"statistics.{name}": part for name, part in old._asdict().items()}
    present = present_object_statistics(stored | {"recipe": np.array([2]), "statistics.parts": tokens})
    means, directions = present["statistics.means"], present["statistics.directions"].astype(np.float32)
    assert np.array_equal(means[:, :WIDTH], old.means[:, :WIDTH])
    assert unit(means[0, WIDTH:-1]) @ unit(new.means[0, WIDTH:-1]) > 0.97
    ours, theirs = (each[0, :, WIDTH:].astype(np.float32) for each in (directions, new.directions))
    assert unit((ours.T @ ours).ravel()) @ unit((theirs.T @ theirs).ravel()) > 0.7
    assert present_object_statistics(present) is present


def test_a_model_and_a_bundle_that_hold_them_still_find(tmp_path, monkeypatch):
    stored = shutil.copytree(ROOT / "tests" / "formats" / "4", tmp_path / "stored")
    model = "--model", stored / "model"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            FindHead, "join", lambda *_: read_arrays(next(stored.glob("layer/objects-*")))
        )
        earlier_release.setattr(manifests, "present_object_statistics", lambda arrays: arrays)
        must("train", "merge", stored / "finding.taught", *model)
        must("export", "build", *model, "--bundle", tmp_path / "old")
    must("export", "build", *model, "--bundle", tmp_path / "new")
    for folder, recipe in ((tmp_path / "old", 2), (tmp_path / "new", 3)):
        assert {read_arrays(file)["recipe"].item() for file in folder.glob("objects-*")} == {recipe}
        with opened(folder) as classifier:
            assert [each.label for each in classifier.find(scene([("green", 100, 70)]))] == ["green"]
