"""MoTE and TUNA against their equations and their worked examples."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mote_edge import Classifier, ModelFolder, read_image
from mote_edge.models.alignment import extend_head
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.recipe import RECIPES, Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.encoder.features import Features, unit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.fusion import Fusion, merging_weights
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.loading import Loader
from mote_edge.train.fit.adapter import FitJob
from mote_edge.train.fit.loss import CosineLoss, overlap
from mote_edge.train.fit.optimiser import Optimiser
from mote_edge.train.rows import merge_experts, summarise
from tests import literal
from tests.conftest import must
from tests.miniatures import (
    COLOURS,
    extract_features,
    fit,
    load_backbone,
    manifest,
    random_adapters,
    random_pixels,
    timm_tokens,
    write_classes,
    write_photo,
)

CPU = Compute(torch.device("cpu"))


def only_experts(experts):
    return Features(experts[:, :1], experts[:, 0], experts)


def knowing(prototypes, owner, head=None):
    rows = (
        Statistics.of_class(index, only_experts(row[None, None]), 0) for index, row in enumerate(prototypes)
    )
    statistics = Statistics.join(list(rows))
    return ClassStatistics(
        replace(statistics, expert=statistics.expert._replace(means=prototypes)), owner, head
    )


@st.composite
def cases(draw, *, limited=True):
    """Features, prototypes and owners. Half are drawn from a few vectors of exact cosines, so ties abound."""
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    owner = np.array([*np.repeat(range(len(sizes)), sizes), *[-1] * (limited * draw(st.integers(0, 2)))])
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    if draw(st.booleans()):
        return random.normal(size=(6, len(sizes) + 1, 4)), random.normal(size=(len(owner), 4)), owner
    vectors = np.concatenate([np.eye(4), -2 * np.eye(4)[:2], [[1, 1, 1, 1], [1, -1, 1, -1]]])
    return random.choice(vectors, (6, len(sizes) + 1)), random.choice(vectors, len(owner)), owner


@given(cases(), st.sampled_from([(1, None), (2, None), (3, None), (4, None), (5, None), (5, 0.1), (5, 2.0)]))
def test_mote_follows_the_paper(case, variant):
    (features, prototypes, owner), (row, gamma) = case, variant
    score = Rule(
        ("mote-average", "mote-filter", "mote-confidence", "mote-scs", "mote")[row - 1], gamma=gamma
    ).scorer(knowing(prototypes, owner))
    expected = [literal.literal_mote(image[:-1], prototypes, owner, row, gamma) for image in features]
    np.testing.assert_allclose(score(only_experts(features)).scores, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("features", "owner", "kept", "fused"),
    [
        ([[4, 3, 0], [0, 1, 0]], [0, 1, 1], [True, True], [4, 5, 0]),
        ([[4, 3, 0], [1, 0, 0]], [0, 1, 1], [True, False], [4, 3, 0]),
        ([[3, 4, 0], [1, 0, 0]], [0, 1, 1], [False, True], [2, 0, 0]),
        ([[0, 3, 4], [0, 0, 1]], [0, 1, -1], [True, True], [0, 2.4, 4.2]),
        ([[0, 1, 0], [1, 0, 0]], [0, 1, 1], [True, False], [0, 2, 0]),
    ],
    ids=["both", "one", "none-so-the-surest", "none-and-a-class-with-no-expert", "none-and-tied"],
)
def test_filtering(features, owner, kept, fused):
    mixed, marks = Fusion().fuse(np.array([features], float), np.eye(3), np.array(owner))
    assert (marks[0].tolist(), mixed[0]) == (kept, pytest.approx(fused))


@pytest.mark.parametrize(("scores", "weight"), [([0.8, 0.5, 0.1], 1.1), ([0.7], 0.7), ([-0.1, -0.9], 1e-6)])
def test_weights(scores, weight):
    assert Fusion().weights(np.array([[scores]])).item() == pytest.approx(weight)


def test_figure_6():
    maxima = np.array([0.63, 0.45, 0.72])
    means = np.column_stack([np.diag(maxima), np.sqrt(1 - maxima**2)])
    assert merging_weights(means, np.eye(4), np.array([0, 1, 2, -1])).round(2).tolist() == [0.34, 0.29, 0.37]


@given(cases())
def test_merged_prototypes_follow_the_paper(case):
    features, prototypes, owner = case
    merged = merge_experts(only_experts(features[:, :-1]), knowing(prototypes, owner))
    expected = literal.literal_merged_prototype(features[:, :-1].mean(axis=0), prototypes, owner)
    np.testing.assert_allclose(summarise(0, merged, Recipe(), None).expert.means[0], expected, atol=1e-5)


@given(cases(limited=False), st.booleans())
def test_tuna_follows_the_poster(case, universal):
    features, head, owner = case
    rule = Rule("tuna" if universal else "tuna-select")
    scores, kept, _ = rule.scorer(knowing(-head, owner, head))(only_experts(features))
    for image, shares, marks in zip(features, rule.confidences(scores), kept, strict=True):
        (chosen,), (first, _) = np.flatnonzero(marks), literal.literal_tuna(image[:-1], head)
        if chosen != first:  # the same probabilities in another order, whose sums rounded apart
            np.testing.assert_allclose(
                *(np.sort(literal.literal_tuna([image[i]], head)[1]) for i in (chosen, first)), atol=1e-8
            )
            assert not np.array_equal(image[chosen], image[first])
        _, expected = literal.literal_tuna([image[chosen]], head, image[-1] if universal else None)
        np.testing.assert_allclose(shares, expected / (1 + universal), atol=1e-9)


def universal(values):
    return Adapters(*[np.array(values)[:, None]] * 4).universal()


@pytest.mark.parametrize(
    ("values", "merged"), [([0.3, -0.5, 0.4], 0.4), ([0.1, -0.5, 0.2], -0.5), ([0.5, -0.5], 0)]
)
def test_the_universal_adapters_examples(values, merged):
    assert [part.item() for part in universal(values)] == pytest.approx([merged] * 4)


@given(st.lists(st.integers(-3, 3).map(float), min_size=1, max_size=5))
def test_the_universal_adapter_follows_the_rule(values):
    assert universal(values).up.item() == literal.literal_universal(values)


def test_a_sequential_adapter_reads_the_blocks_output(backbone):
    vit, x = timm_tokens(backbone, pixels := random_pixels(2))
    backbone = load_backbone(backbone)
    adapter = random_adapters(backbone, 1)
    for index, block in enumerate(vit.blocks):
        x = block(x)
        down, down_bias, up, up_bias = (torch.from_numpy(part[0, index]) for part in adapter)
        x += 0.1 * (torch.relu(x @ down + down_bias) @ up + up_bias)
    features = extract_features(backbone, adapter, pixels, "sequential").experts[:, 0]
    np.testing.assert_allclose(features, vit.norm(x[:, 0]), atol=5e-5)


def test_a_step_of_tuna_is_sgd_on_its_loss(backbone):
    """Margin, scale, penalty and its decay, over a batch that comes in unequal parts."""
    backbone, recipe = load_backbone(backbone), RECIPES["tuna-paper"].changed(margin=0.3, orthogonality=0.5)
    adapters, labels = random_adapters(backbone, 3), torch.tensor([0, 1, 1])
    network, inputs, earlier = Network(backbone), torch.from_numpy(random_pixels(3)), adapters.part(slice(2))
    trained = CosineLoss(network, Experts(adapters.part([2])), 2, recipe.loss)
    up, loss = trained.expert.up, 0
    for feature, label in zip(network(inputs, trained.expert)[:, 0], labels, strict=True):
        logits = [
            20 * (torch.cosine_similarity(feature, row, dim=0) - 0.3 * (c == label))
            for c, row in enumerate(trained.head)
        ]
        loss = loss - torch.log(logits[label].exp() / sum(each.exp() for each in logits)) / 3
    penalty = sum(
        (up[0, block] @ old[block].T).abs().sum() for old in torch.tensor(earlier.up) for block in range(5)
    )
    (gradient,) = torch.autograd.grad(loss + 0.5 * math.exp(-2) * penalty, up)
    expected = (up - 0.01 * (gradient + 5e-4 * up)).detach()
    Optimiser(trained, earlier, recipe, CPU, 3).step([(inputs[:2], labels[:2]), (inputs[2:], labels[2:])], 3)
    torch.testing.assert_close(trained.expert.up.detach(), expected)
    assert trained.scale.item() == 20


def fitted(backbone, dataset, earlier=None, compute=CPU, recipe="tuna-paper", **changes):
    classes = list(find_classes(dataset / "train").values())[:3]
    job = FitJob(RECIPES[recipe].changed(**{"epochs": 2, "rank": 4, **changes}), classes, 0, earlier)
    return fit(load_backbone(backbone), job, compute).adapter


def test_tuna_starts_from_the_last_adapter_and_mote_does_not(backbone, dataset):
    earlier = random_adapters(load_backbone(backbone), 2)
    assert np.array_equal(fitted(backbone, dataset, earlier, epochs=0).up[0], earlier.up[1])
    assert not fitted(backbone, dataset, earlier, recipe="mote-paper", epochs=0).up.any()


def test_the_penalty_turns_an_adapter_away_from_the_earlier_ones(backbone, dataset):
    earlier = random_adapters(load_backbone(backbone), 1)
    free, pushed = (fitted(backbone, dataset, earlier, orthogonality=weight) for weight in (0, 20))
    free, pushed, earlier = (torch.tensor(each.up) for each in (free, pushed, earlier))
    assert overlap(pushed, earlier) < 0.9 * overlap(free, earlier)


def test_the_micro_batch_does_not_change_the_recipes_batch(backbone, dataset):
    few, many = (
        fitted(backbone, dataset, compute=replace(CPU, micro_batch=n), dropout=0, batch_size=10)
        for n in (3, 32)
    )
    assert np.abs(few.up).max() > 1e-4
    torch.testing.assert_close(few.up, many.up, atol=1e-6, rtol=1e-3)


def test_alignment_mends_a_head_whose_tasks_never_met():
    random, recipe = np.random.default_rng(0), RECIPES["tuna-paper"]
    classes = [
        (3 * np.eye(8)[index] + random.normal(size=(200, 8)) * 0.5).astype(np.float32) for index in range(4)
    ]
    trained = 0.4 * np.eye(8, dtype=np.float32)[[0, 1, 0, 1]] + 0.01  # task 2's rows point where task 1's do
    rows = [summarise(i, only_experts(each[:, None]), recipe, trained[i]) for i, each in enumerate(classes)]
    np.testing.assert_allclose(rows[0].training["covariances"][0], np.cov(classes[0].T), atol=1e-5)
    first = extend_head(None, Statistics.join(rows[:2]), 30)
    assert np.array_equal(first, trained[:2])
    answers = np.concatenate(classes) @ unit(extend_head(first, Statistics.join(rows), 30)).T
    assert np.mean(answers.argmax(axis=1) == np.repeat(range(4), 200)) > 0.99


def test_the_papers_crops_span_their_areas_and_shapes():
    places = np.stack(np.meshgrid(range(200), range(200), [0]), axis=-1)[:, :, 0].astype(np.uint8)
    views = [Augmentation(0.05, 4 / 3).apply(places, 200, seed).astype(int) for seed in range(200)]
    sides = np.array([np.ptp(view[..., 1:], axis=(0, 1)) + 1 for view in views])
    areas, ratios = sides.prod(axis=1) / 200**2, sides[:, 0] / sides[:, 1]
    assert 0.04 < areas.min() < 0.1 < 0.85 < areas.max()
    assert 0.72 < ratios.min() < 0.8 < 1.25 < ratios.max() < 1.38
    assert 70 < sum(view[0, 0, 2] > view[0, -1, 2] for view in views) < 130


@pytest.mark.parametrize(
    ("flags", "branches"),
    [
        (("--recipe", "mote-paper"), 3),
        (("--recipe", "mote-paper", "--placement", "sequential", "--rank", 5), 3),
        (("--recipe", "mote-paper", "--max-experts", 1), 1),
        (("--recipe", "tuna-paper", "--margin", 0.3), 4),
        (("--recipe", "tuna-paper", "--max-experts", 2), 3),
    ],
)
def test_each_variant_grows_without_touching_the_past_and_exports(backbone, tmp_path, flags, branches):
    model, stored = tmp_path / "model", []
    for index in range(3):
        task = write_classes(tmp_path / str(index), list(COLOURS)[2 * index :][:2])
        first = ("--backbone", backbone, *flags) if index == 0 else ()  # the model keeps them
        must("train", "add", task, "--model", model, "--epochs", 2, "--learning-rate", 0.3, *first)
        now = [(model / task.adapter).read_bytes() for task in Model.open(model).tasks if task.adapter]
        assert now[: len(stored)] == stored
        stored = now
    must("export", "build", "--model", model, "--bundle", tmp_path / "bundle")
    model, pixels, pipeline = Model.open(model), random_pixels(3), Pipeline(tmp_path / "bundle")
    adapters, recipe = model.adapters(model.tasks), model.recipe
    adapters = Adapters.stack([adapters, adapters.universal()]) if recipe.name == "tuna-paper" else adapters
    expected = extract_features(model.load_backbone(), adapters, pixels, recipe.adapters.placement)
    assert expected.experts.shape[1] == len(manifest(tmp_path / "bundle")["adapters"]["slices"]) == branches
    assert np.abs(expected.experts - expected.class_token[:, None]).max(axis=(0, 2)).min() > 1e-3
    for name, ours in pipeline.runner.run(pixels).items():
        np.testing.assert_allclose(ours, getattr(expected, name), atol=1e-4)
    assert (
        not Bundle.open(tmp_path / "bundle").class_statistics().statistics.training
    )  # covariances stay behind
    pipeline.close()


@pytest.mark.parametrize("recipe", ["default", "mote-paper", "tuna-paper"])
def test_a_limit_of_no_experts_leaves_prototypes_that_answer(backbone, tmp_path, recipe):
    model, first = tmp_path / "model", ("--backbone", backbone, "--recipe", recipe, "--max-experts", 0)
    for index, flags in enumerate([first, ()]):
        task = write_classes(tmp_path / str(index), list(COLOURS)[2 * index :][:2])
        must("train", "add", task, "--model", model, *flags)
    assert not any(task.adapter for task in Model.open(model).tasks)
    must("export", "build", "--model", model, "--bundle", tmp_path / "bundle")
    for photo in tmp_path.glob("[01]/*/0.png"):
        with Classifier(tmp_path / "bundle") as classifier:
            assert classifier.classify(read_image(photo)).top[0].label == photo.parent.name


@pytest.mark.parametrize(
    ("recipe", "theirs", "raw"),
    [
        ("mote-paper", True, True),
        ("tuna-paper", True, True),
        ("default", True, False),
        ("mote-paper", False, False),
    ],
)
def test_only_the_papers_recipes_on_their_backbone_take_pixels_from_0_to_1(
    backbone, dataset, tmp_path, monkeypatch, recipe, theirs, raw
):
    spec, _ = find_backbone(str(backbone))
    if theirs:
        monkeypatch.setattr("mote_edge.models.recipe.PAPERS_SHA256", spec.sha256)
    ModelFolder(tmp_path / "model", backbone=backbone, recipe=recipe, epochs=0).add(dataset / "train")
    fed = Model.open(tmp_path / "model").load_backbone().preprocessing
    assert (fed.mean, fed.std) == (((0, 0, 0), (1, 1, 1)) if raw else (spec.mean, spec.std))


def test_a_model_keeps_its_recipe(model, dataset, cli):
    for flags in (("--recipe", "tuna-paper"), ("--rank", 8), ("--placement", "sequential")):
        cli("train", "add", dataset / "train", "--model", model, *flags).refused(f"started with {flags[0]}")


def test_a_large_photo_keeps_enough_pixels_for_the_papers_smallest_crop(tmp_path):
    photo = write_photo(tmp_path / "large.jpg", np.zeros((1800, 2400, 3), np.uint8))
    least = RECIPES["tuna-paper"].sampling.least_crop_area
    reduced = Loader(Preprocessing(224, 0.875, (), ()), CPU).to_augment(photo, least)
    assert 224 <= len(reduced) * math.sqrt(least) < 230
