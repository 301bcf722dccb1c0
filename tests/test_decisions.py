import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mote_edge.runtime.decisions.features import Features, unit
from mote_edge.runtime.decisions.fusion import expert_weights, fused_scores, kept_experts
from mote_edge.runtime.decisions.rules import Rule
from mote_edge.runtime.decisions.statistics import Statistics


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def literal_mote(features, prototypes, owner):
    """One image, as the paper's equations read."""
    reliable, everyone = [], []
    for expert, feature in enumerate(features):
        scores = [cosine(feature, prototype) for prototype in prototypes]
        z1, *rest = sorted(scores, reverse=True)
        s = (z1 - rest[0]) / z1 if rest and z1 > 0 else 0
        weighted = max(z1 + z1 * s, 1e-6) * feature
        everyone.append((z1, weighted))
        if owner[np.argmax(scores)] == expert:
            reliable.append(weighted)
    mixed = sum(reliable) if reliable else max(everyone, key=lambda each: each[0])[1]
    return np.array([cosine(mixed, prototype) for prototype in prototypes])


@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.integers(0, 10**6))
def test_fusion_follows_the_paper(task_sizes, seed):
    random, owner = np.random.default_rng(seed), np.repeat(np.arange(len(task_sizes)), task_sizes)
    features, prototypes = random.normal(size=(5, len(task_sizes), 6)), random.normal(size=(len(owner), 6))
    expected = [literal_mote(image, prototypes, owner) for image in features]
    np.testing.assert_allclose(fused_scores(features, unit(prototypes), owner), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("scores", "kept"),
    [
        ([[0.9, 0.1], [0.2, 0.3]], [True, True]),
        ([[0.5, 0.1], [0.9, 0.3]], [True, False]),
        ([[0.1, 0.5], [0.9, 0.3]], [False, True]),
    ],
    ids=["both", "one", "none-so-the-surest"],
)
def test_filtering(scores, kept):
    assert kept_experts(np.array([scores]), np.array([0, 1])).tolist() == [kept]


@pytest.mark.parametrize(("scores", "weight"), [([0.8, 0.5, 0.1], 1.1), ([0.7], 0.7), ([-0.1, -0.9], 1e-6)])
def test_weights(scores, weight):
    assert expert_weights(np.array([[scores]])).item() == pytest.approx(weight)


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


def test_the_default_rule_from_stored_statistics_equals_the_one_from_all_features():
    random, owner = np.random.default_rng(0), np.array([0, 0, 1, 1])
    classes = [random_features(random, photos) for photos in (3, 9, 16, 1)]
    statistics = Statistics.join([Statistics.of_class(index, each, 16) for index, each in enumerate(classes)])
    query = random_features(random, 1, experts=2)
    wide, expert = [each.wide for each in classes], [each.experts[:, 0] for each in classes]
    whiten_wide, whiten_expert = literal_whitening(wide), literal_whitening(expert)
    frozen = np.array([cosine(whiten_wide(query.wide[0]), whiten_wide(each.mean(axis=0))) for each in wide])
    fused = literal_mote(
        whiten_expert(query.experts[0]), [whiten_expert(each.mean(axis=0)) for each in expert], owner
    )
    np.testing.assert_allclose(Rule().scorer(statistics, owner)(query)[0], frozen + 0.25 * fused, atol=1e-3)


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("name", ["whitened-sum", "mote", "class-means"])
def test_one_photo_a_class(classes, name):
    random = np.random.default_rng(0)
    photos = [random_features(random, 1) for _ in range(classes)]
    statistics = Statistics.join([Statistics.of_class(index, each, 16) for index, each in enumerate(photos)])
    score = Rule(name).scorer(statistics, np.zeros(classes, int))
    confidences = np.concatenate([Rule().confidences(score(each)) for each in photos])
    np.testing.assert_allclose(confidences, np.eye(classes), atol=1e-3)
