"""The default rule and its confidence, on features drawn from a known world."""

from dataclasses import replace

import numpy as np
import pytest

from mote_edge import MoteError
from mote_edge.models.recipe import RECIPES
from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import Features, join_features, unit
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.decider import Decider
from mote_edge.runtime.heads.label.evidence import distinct_photos, expected_cosines
from mote_edge.runtime.heads.label.rules import Rule

WIDTH = 96
WAYS = np.random.default_rng(1).normal(size=(24, 5, WIDTH))
"""Most of what differs between photos of one thing lies in a few directions, as pose and light do."""
DEFAULT = RECIPES["default"].rule


class World:
    """Each thing is a random point, and a photo of it is that point with noise. `common` is in all photos."""

    def __init__(self, noise=0.6, common=0.0, usual=0.8):
        self.random, self.noise, self.usual = np.random.default_rng(0), noise, usual
        self.common = common * self.thing()

    def thing(self, like=None, apart=1.0):
        point = self.random.normal(size=(5, WIDTH))
        return point if like is None else like + apart * point

    def photos(self, thing, count, noise=None):
        usual = np.tensordot(self.random.normal(size=(count, len(WAYS))), WAYS, 1) / np.sqrt(len(WAYS))
        jitter = self.usual * usual + np.sqrt(1 - self.usual**2) * self.random.normal(size=(count, 5, WIDTH))
        jitter *= self.noise if noise is None else noise
        vectors = (self.common + thing + jitter).astype(np.float32)
        vectors[:, 1] = 0.6 * unit(vectors[:, 1]) + 0.8 * (np.arange(WIDTH) == 0)  # as the colours are
        return Features(vectors[:, :4], vectors[:, 4], vectors[:, 3:4])

    def strangers(self, count):
        return join_features([self.photos(self.thing(), 1) for _ in range(count)])


def statistics_of(*looks):
    return Statistics.join([Statistics.of_class(class_id, photos, 16) for class_id, photos in looks])


def decider(statistics, rule=DEFAULT, names=None, background=(), former=None, **choices):
    names = names or [f"c{class_id}" for class_id in np.unique(statistics.class_ids)]
    classes = tuple(
        KnownClass(index, name, name in background, (former or {}).get(name, ()))
        for index, name in enumerate(names)
    )
    tasks = (Task(0, "task", classes, "adapter", ()),)
    return Decider(tasks, ClassStatistics.of(tasks, statistics), rule, Choices(**choices))


def taught(world, things, photos=20):
    return statistics_of(*enumerate(world.photos(thing, photos) for thing in things))


def share(predictions, **fields):
    return np.mean(
        [all(getattr(each, key) == value for key, value in fields.items()) for each in predictions]
    )


@pytest.mark.parametrize("classes", [1, 2, 3, 30])
@pytest.mark.parametrize("photos", [1, 5, 40])
def test_own_things_are_known_and_others_are_not(classes, photos):
    world = World()
    things = [world.thing() for _ in range(classes)]
    decide = decider(taught(world, things, photos)).decide
    assert share(decide(world.photos(things[0], 100)), state="known", label="c0", class_id=0) == 1
    strangers = decide(world.strangers(100))
    assert share(strangers, state="unknown", label=None, class_id=None, task=None) >= 0.95
    assert {len(each.top) for each in strangers} == {min(classes, 5)}


@pytest.mark.parametrize("classes", [1, 4])
@pytest.mark.parametrize("jitter", [0, 0.02])
def test_near_identical_frames_do_not_make_every_new_photo_unknown(classes, jitter):
    world = World()
    things = [world.thing() for _ in range(classes)]
    poses = [world.thing(thing, world.noise) for thing in things]
    decide = decider(statistics_of(*enumerate(world.photos(pose, 100, jitter) for pose in poses))).decide
    assert share(decide(world.photos(things[0], 100)), label="c0") == 1
    assert share(decide(world.strangers(100)), state="unknown") >= 0.95


@pytest.mark.parametrize("classes", [2, 6])
def test_what_all_pictures_share_does_not_drown_the_confidence(classes):
    world = World(common=30)
    things = [world.thing() for _ in range(classes)]
    predictions = decider(taught(world, things)).decide(world.photos(things[0], 50))
    assert min(each.confidence for each in predictions) > 0.95


def test_on_another_backbone_the_catalogue_says_how_near_own_photos_are():
    def unknown(world, rule):
        things = [world.thing() for _ in range(30)]
        decide = decider(taught(world, things), rule).decide
        own = join_features([world.photos(thing, 5) for thing in things])
        return share(decide(own), state="unknown"), share(decide(world.strangers(50)), state="unknown")

    def alike_only_in_the_class_token():
        world = World(noise=2, common=3, usual=0.3)
        world.common[[0, 1, 2, 4]] = 0
        return world

    assert unknown(alike_only_in_the_class_token(), DEFAULT)[0] > 0.5
    assert unknown(alike_only_in_the_class_token(), Rule(fitted=False))[0] < 0.03
    assert unknown(World(noise=1.2), Rule(fitted=False)) == (0, 1)


def test_statistics_foretell_a_new_photos_cosine_and_see_through_repeats():
    world = World(noise=1.0, usual=0)
    things = [world.thing() for _ in range(3)]
    repeats = world.photos(things[2], 200, noise=0.01)
    looks = statistics_of((0, world.photos(things[0], 40)), (1, world.photos(things[1], 4)), (2, repeats))
    np.testing.assert_allclose(distinct_photos(looks), [40, 4, 1], atol=0.01)
    for index, expected in enumerate(expected_cosines(looks)[:2]):
        cosines = unit(world.photos(things[index], 500).class_token) @ unit(looks.class_token.means[index])
        assert expected == pytest.approx(cosines.mean(), abs=0.05)


def test_a_picture_between_two_classes_gets_half_and_the_threshold_decides():
    world = World()
    things = [world.thing() for _ in range(4)]
    things[1] = world.thing(things[0], 0.4)
    statistics = taught(world, things, 200)
    between = world.photos((things[0] + things[1]) / 2, 1, noise=0)
    (usual,), (strict,) = (decider(statistics, threshold=each).decide(between) for each in (None, 0.8))
    assert [each.confidence for each in usual.top[:2]] == pytest.approx([0.5, 0.5], abs=0.15)
    assert (usual.state, strict.state, strict.top) == ("known", "unknown", usual.top)
    assert share(decider(statistics, threshold=0).decide(world.strangers(20)), state="known") == 1


def test_an_untaught_look_alike_is_unknown_although_its_class_token_is_near():
    world = World()
    kind = world.thing()
    things = [world.thing(kind) for _ in range(8)]
    statistics, untaught = taught(world, things), world.photos(world.thing(kind), 100)
    untaught.class_tokens[:, -1] = world.photos(things[0], 100).class_token
    assert share(decider(statistics, Rule(rejection="class token")).decide(untaught), state="unknown") < 0.1
    assert share(decider(statistics).decide(untaught), state="unknown") > 0.9
    assert share(decider(statistics).decide(world.photos(things[0], 100)), label="c0") == 1


def test_a_class_of_20000_photos_weighs_as_one_of_50_and_leaves_a_look_alike_of_5_alone():
    world = World()
    big, other = world.thing(), world.thing()
    small = world.thing(big, 0.4)
    looks = statistics_of(
        *enumerate([world.photos(big, 50), world.photos(small, 5), world.photos(other, 50)])
    )
    huge = replace(looks, counts=np.array([20_000, 5, 50]))
    photos = join_features([world.photos(small, 100), world.photos(big, 100)])
    before, after = (decider(each).decide(photos) for each in (looks, huge))
    assert [each.label for each in after] == ["c1"] * 100 + ["c0"] * 100
    assert [each.confidence for each in after] == pytest.approx(
        [each.confidence for each in before], abs=0.05
    )


@pytest.mark.parametrize("rule", [DEFAULT, Rule(balanced=False, rejection=None)])
def test_a_class_is_as_near_as_its_best_cluster(rule):
    world = World()
    old, new = world.thing(), world.thing()
    rival = world.thing(new, 0.7)
    looks = statistics_of(
        (0, world.photos(old, 1000)), (0, world.photos(new, 20)), (1, world.photos(rival, 50))
    )
    decide = decider(looks, rule).decide
    assert [share(decide(world.photos(each, 50)), label="c0") for each in (old, new, rival)] == [1, 1, 0]


def test_background_classes_are_empty_and_add_up():
    world = World()
    belt, item = world.thing(), world.thing()
    looks = taught(world, [item, belt, belt])
    names, background = ["item", "belt", "hand"], ("belt", "hand")
    for choices in ({}, {"only": ["item"]}, {"threshold": 0.9}):
        decide = decider(looks, names=names, background=background, **choices).decide
        assert share(decide(world.photos(belt, 20)), state="empty", label=None, class_id=None, task=None) == 1
        assert share(decide(world.photos(item, 20)), label="item") == 1
        assert share(decide(world.strangers(20)), state="unknown") == 1


@pytest.mark.parametrize("rule", [Rule(rejection=None, expert_weight=0), Rule("mote"), Rule("class-means")])
def test_other_rules_keep_their_softmax_and_reject_nothing(rule):
    world = World()
    looks, strangers = taught(world, [world.thing() for _ in range(3)]), world.strangers(20)
    odds = np.exp(30 * rule.scorer(ClassStatistics(looks, np.zeros(3, int)))(strangers).scores)
    predictions = decider(looks, rule).decide(strangers)
    assert share(predictions, state="known") == 1
    np.testing.assert_allclose(
        [each.confidence for each in predictions], odds.max(1) / odds.sum(1), rtol=1e-4
    )


@pytest.mark.parametrize("rule", [DEFAULT, Rule(balanced=False, rejection=None)])
@pytest.mark.parametrize("choices", [{"only": ["c0", "c2"]}, {"exclude": ["c1", "c3"]}])
def test_a_class_out_of_range_is_unknown_but_takes_no_photos_from_its_twin(rule, choices):
    world = World()
    things = [world.thing() for _ in range(3)]
    things[1] = world.thing(things[0], 0.8)
    looks = taught(world, [*things, things[2]])
    decide = decider(looks, rule, **choices).decide
    outside = decide(world.photos(things[1], 50))
    assert share(outside, state="unknown") == 1
    assert {candidate.label for each in outside for candidate in each.top} == {"c0", "c2"}
    twin = world.photos(things[2], 50)
    assert share(decider(looks, rule).decide(twin), label="c2") < 0.9
    assert share(decide(twin), label="c2") == 1


NAMES = ["Milk, 1L", "Crème", "#1", "pear", 'a"b']


def in_range(**choices):
    classes = [
        KnownClass(index, name, former_names=("was " + name, "pear")) for index, name in enumerate(NAMES)
    ]
    return [name for name, kept in zip(NAMES, Choices(**choices).in_range(classes), strict=True) if kept]


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("pear", ["pear"]),
        (["Milk, 1L", "pear"], ["Milk, 1L", "pear"]),
        (['pear, "Milk, 1L" ,Cre\u0300me,'], ["Milk, 1L", "Crème", "pear"]),
        (['# summer, 2027\r\n\r\nMilk, 1L \r\n#1\r\n"a""b"\r\n'], ["Milk, 1L", "#1", 'a"b']),
        ({"was Crème"}, ["Crème"]),
    ],
)
def test_lists_of_classes_as_people_write_them(only, expected):
    assert in_range(only=only) == expected
    assert in_range(exclude=only) == [name for name in NAMES if name not in expected]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"only": ["pear,peer"]}, "--only lists 'peer', which the bundle does not know.* such as 'pear'"),
        ({"exclude": ["Pear"]}, "--except lists 'Pear'"),
        ({"only": []}, "leave none"),
        ({"only": ["pear"], "exclude": ["pear"]}, "leave none"),
        ({"only": ["gone"], "strict": False}, "leave none"),
        ({"only": [3]}, "list of class names"),
        ({"threshold": 80}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"threshold": "0.5"}, "from 0 to 1"),
    ],
)
def test_bad_choices_are_refused(choices, message):
    with pytest.raises(MoteError, match=message):
        in_range(**choices)


def test_an_update_that_lacks_a_listed_class_only_warns(caplog, monkeypatch):
    monkeypatch.setattr("logging.Logger.callHandlers", lambda _, record: caplog.handler.emit(record))
    assert in_range(only=["pear,gone"], strict=False) == ["pear"]
    assert "'gone'" in caplog.text


def test_near_identical_frames_of_the_only_class_count_as_about_one_photo():
    frames = np.ones((100, 1, 64), np.float32) + np.random.default_rng(0).normal(0, 0.02, (100, 1, 64))
    looks = Statistics.of_class(0, Features(frames, frames[:, 0], frames), 4)
    assert distinct_photos(looks).item() < 1.1
