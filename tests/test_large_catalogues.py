"""More classes than the features have dimensions."""

import shutil

import numpy as np
import pytest

from mote_edge.export import writer
from mote_edge.runtime.classes import catalogue
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features, unit
from mote_edge.runtime.heads.label.whitened import ridge_inverse
from mote_edge.runtime.heads.label.whitening import Scatter
from mote_edge.runtime.package.bundle import Bundle
from tests.conftest import must
from tests.miniatures import COLOURS
from tests.shelves import shelf
from tests.taught import labels, opened, photos


@pytest.mark.parametrize("count", [5, 40])
def test_the_ridge_is_the_same_either_way(count):
    random = np.random.default_rng(0)
    rows, scores = unit(random.normal(size=(count, 8))), random.normal(size=(3, count))
    expected = scores @ np.linalg.inv(np.eye(count) + 0.3 * rows @ rows.T)
    np.testing.assert_allclose(ridge_inverse(rows, 0.3)(scores), expected, atol=1e-5)


def test_fewer_directions_keep_the_pooled_covariance():
    random, spread = np.random.default_rng(0), np.linspace(0.1, 2, 6, dtype=np.float32)
    clouds = (1 + spread * random.standard_normal((12, 1, 6), np.float32) for _ in range(1000))
    rows = Statistics.join([Statistics.of_class(0, Features(each, each[:, 0], each), 16) for each in clouds])
    few = rows.with_directions(2)
    whole, sketched = (Scatter(each.expert, each.counts).total / 12_000 for each in (rows, few))
    assert few.descriptor.directions.shape[1] == 2
    np.testing.assert_allclose(
        sketched / np.outer(spread, spread), whole / np.outer(spread, spread), atol=0.12
    )


def test_a_large_catalogues_bundle_is_smaller_and_can_be_taught(releases, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_CLASSES_IN_FULL", 1)
    must("export", "build", "--model", releases / "model", "--bundle", tmp_path)
    assert Bundle.open(tmp_path).class_statistics().clusters.descriptor.directions.shape[1] == 4
    with opened(tmp_path) as classifier:
        classifier.teach("jam", photos("pink"))
        classifier.teach("milk", photos("cyan"))
        assert labels(classifier, *COLOURS) == ["apple", "lime", "milk", "oil", "milk", "jam"]


def test_past_the_limit_nothing_is_learned(cli, releases, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_CLASSES", 4)
    shop, jam = shutil.copytree(releases, tmp_path / "shop"), shelf(tmp_path / "photos", jam="pink")
    cli("train", "add", jam, "--model", shop / "model").refused("5 classes, and the limit is 4")
    cli("teach", jam, "--bundle", shop / "second").refused("5 classes, and the limit is 4")
    assert labels(shop / "second", "pink") != ["jam"]
