from dataclasses import replace

import numpy as np
import pytest

from mote_edge.models.alignment import alignment_rows
from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.classes.clusters import pool
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features, join_features
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics


def cloud(seed, photos, centre=None):
    random = np.random.default_rng(seed)
    middle = np.random.default_rng(seed if centre is None else centre).normal(size=(4, 8))
    parts = (middle + 0.3 * random.normal(size=(photos, 4, 8))).astype(np.float32)
    return Features(parts[:, :2], parts[:, 2], parts[:, 3:])


def summary(class_id, features):
    row = Statistics.of_class(class_id, features, 24)
    return replace(row, training=alignment_rows(features.experts[:, 0], np.ones(8)))


def test_pooled_looks_are_the_statistics_of_all_their_photos():
    parts = [cloud(0, 30), cloud(1, 1), cloud(2, 7)]
    pooled = pool(Statistics.join([summary(3, part) for part in parts])).to_arrays()
    for key, expected in summary(3, join_features(parts)).to_arrays().items():
        found = pooled[key]
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if key.endswith("directions"):
            found, expected = (each[0].T.astype(float) @ each[0] for each in (found, expected))
        assert found == pytest.approx(expected, abs=3e-3), key


def test_rows_reach_a_rule_by_class_id():
    rows = Statistics.join([summary(each, cloud(seed, 5 + seed)) for seed, each in enumerate([7, 2, 9, 7])])
    task = Task(0, "shelf", (KnownClass(2, "belt", background=True), KnownClass(7, "milk")), "a", ())
    knowledge = ClassStatistics.of([task], rows)
    assert knowledge.statistics.class_ids.tolist() == [2, 7]
    assert knowledge.statistics.counts.tolist() == [6, 13]
    assert knowledge.clusters.counts.tolist() == [6, 5, 8]
    assert knowledge.class_of_cluster.tolist() == [0, 1, 1]
    assert knowledge.best_cluster(np.array([[1.0, 2, 3], [6, 5, 4]])).tolist() == [[1, 3], [6, 5]]
    assert (knowledge.labels, knowledge.background.tolist()) == (["belt", "milk"], [True, False])
