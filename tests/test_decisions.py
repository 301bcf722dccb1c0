import numpy as np
import pytest

from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.rules import Rule
from tests.literal import cosine, literal_mote


def random_features(random, images, experts=1, width=40):
    shapes = ((images, 4, width), (images, width), (images, experts, width))
    return Features(
        *((random.normal(size=shape) + random.normal(size=shape[1:])).astype(np.float32) for shape in shapes)
    )


def literal_whitening(classes):
    deviations = np.concatenate([each - each.mean(axis=0) for each in classes])
    covariance = deviations.T @ deviations / len(deviations)
    values, vectors = np.linalg.eigh(covariance)
    centre = np.concatenate(classes).mean(axis=0)
    return lambda x: (x - centre) @ vectors / np.sqrt(values + 0.3 * values.mean())


def test_the_whitened_rule_from_stored_statistics_equals_the_one_from_all_features():
    random, owner = np.random.default_rng(0), np.array([0, 0, 1, 1])
    classes = [random_features(random, photos) for photos in (3, 9, 16, 1)]
    statistics = Statistics.join([Statistics.of_class(index, each, 16) for index, each in enumerate(classes)])
    query = random_features(random, 1, experts=2)
    plain = Rule(expert_weight=0.25, routed=False, balanced=False, rejection=None)
    wide, expert = [each.wide for each in classes], [each.experts[:, 0] for each in classes]
    whiten_wide, whiten_expert = literal_whitening(wide), literal_whitening(expert)
    frozen = np.array([cosine(whiten_wide(query.wide[0]), whiten_wide(each.mean(axis=0))) for each in wide])
    fused = literal_mote(
        whiten_expert(query.experts[0]), [whiten_expert(each.mean(axis=0)) for each in expert], owner
    )
    np.testing.assert_allclose(
        plain.scorer(ClassStatistics(statistics, owner))(query).scores[0], frozen + 0.25 * fused, atol=1e-3
    )


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("rule", [Rule(balanced=False, rejection=None), Rule("mote"), Rule("class-means")])
def test_one_photo_a_class(classes, rule):
    random = np.random.default_rng(0)
    photos = [random_features(random, 1) for _ in range(classes)]
    statistics = Statistics.join([Statistics.of_class(index, each, 16) for index, each in enumerate(photos)])
    score = rule.scorer(ClassStatistics(statistics, np.zeros(classes, int)))
    confidences = np.concatenate([Rule().confidences(score(each).scores) for each in photos])
    np.testing.assert_allclose(confidences, np.eye(classes), atol=1e-3)
