"""What few classes and few photos may claim."""

import pytest

from mote_edge.runtime.heads.label.cascade import settles
from mote_edge.runtime.heads.label.decider import Candidate, Prediction
from mote_edge.runtime.heads.label.few_classes import MOST_FEW_CLASSES
from mote_edge.runtime.heads.label.rules import Rule
from tests.test_confidence import World, decider, share, taught


def answer(label, confidence):
    return Prediction(label, "known", 0, confidence, "task", (Candidate(label, confidence),))


@pytest.mark.parametrize("classes", [2, 30])
@pytest.mark.parametrize(("photos", "ceiling"), [(1, 0.75), (5, 11 / 12), (40, 81 / 82)])
def test_confidence_stays_within_what_the_photos_support(classes, photos, ceiling):
    world = World()
    things = [world.thing() for _ in range(classes)]
    answers = decider(taught(world, things, photos)).decide(world.photos(things[0], 50, noise=0.1))
    assert ceiling - 0.02 < max(each.confidence for each in answers) <= ceiling + 1e-6


def test_two_classes_reject_more_of_a_look_alike_than_under_the_rule_of_stored_bundles():
    world = World()
    things = [world.thing() for _ in range(2)]
    statistics, alike = taught(world, things, 5), world.photos(world.thing(things[0]), 100)
    assert share(decider(statistics, Rule(cautious=False)).decide(alike), state="unknown") < 0.35
    assert share(decider(statistics).decide(alike), state="unknown") > 0.6
    assert share(decider(statistics).decide(world.photos(things[0], 100)), label="c0") >= 0.95


def test_among_few_classes_the_small_pass_settles_only_the_empty_and_the_surely_unknown():
    world = World()
    few = decider(taught(world, [world.thing() for _ in range(3)]), background=["c2"])
    given = answer("c0", 0.97), answer("c2", 0.97), answer("c0", 0.01)
    assert [settles(each, few, few) for each in given] == [False, True, True]


def test_among_many_classes_the_ceilings_send_no_more_pictures_to_the_full_pass():
    world = World(noise=1.3)
    things = [world.thing() for _ in range(MOST_FEW_CLASSES + 1)]
    statistics, photos = taught(world, things, 2), world.photos(things[0], 100)
    now, before = (
        [settles(each, judge, judge) for each in judge.decide(photos)]
        for judge in (decider(statistics, Rule(cautious=cautious)) for cautious in (True, False))
    )
    assert (now, len(set(now))) == (before, 2)
