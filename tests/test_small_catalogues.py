"""What few classes and few photos may claim."""

import pytest

from mote_edge.runtime.heads.label.rules import Rule
from tests.test_confidence import World, decider, share, taught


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
