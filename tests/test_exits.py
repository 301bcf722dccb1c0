"""Where the small pass may answer, on features drawn from a known world."""

import numpy as np
import pytest

from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.features import end_to_end
from mote_edge.runtime.heads.label.cascade import Exit
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.left_out import has_spread
from tests.test_confidence import World


def seen(world, thing, count):
    return world.photos(thing, count).class_tokens


def statistics(world, things, photos):
    rows = (
        Statistics.of_class(place, world.photos(thing, photos)._replace(small=seen(world, thing, photos)), 16)
        for place, thing in enumerate(things)
    )
    return ClassStatistics(Statistics.join(list(rows)), np.full(len(things), -1)).small


def exit_of(stats, marked=None, columns=(), eager=False, patient=False):
    marked = stats.clusters.descriptor.means[:0] if marked is None else end_to_end(marked)
    return Exit(stats, marked, np.array(columns, int), eager=eager, patient=patient)


def outcome(world, things, photos=10, **settings):
    """Give the share of new photos that the small pass answers, and the share that it answers wrongly."""
    exit_ = exit_of(statistics(world, things, photos), **settings)
    guess = exit_(end_to_end(np.concatenate([seen(world, thing, 20) for thing in things])))
    wrong = guess.scores.argmax(axis=1) != np.arange(len(things)).repeat(20)
    return guess.stands.mean(), (guess.stands & wrong).mean()


@pytest.mark.parametrize("classes", [1, 2, 8, 90])
@pytest.mark.parametrize("photos", [3, 20])
def test_it_answers_for_most_taught_things_and_for_no_others(classes, photos):
    world = World()
    things = [world.thing() for _ in range(classes)]
    answered, wrong = outcome(world, things, photos)
    assert (answered > 0.6, wrong) == (True, 0)
    assert not exit_of(statistics(world, things, photos))(
        end_to_end(world.strangers(100).class_tokens)
    ).stands.any()


def test_it_holds_back_among_classes_that_it_cannot_tell_apart():
    world = World(usual=0)
    kind = world.thing()
    (told, _), (answered, wrong) = (
        outcome(world, [world.thing(kind, apart) for _ in range(12)]) for apart in (0.5, 0.05)
    )
    assert told > 0.6
    assert answered < 0.25
    assert wrong < 0.1


def test_an_eager_exit_answers_more_among_many_classes_only():
    def answered(classes, eager):
        world = World(noise=3, usual=0)
        return outcome(world, [world.thing() for _ in range(classes)], eager=eager)[0]

    assert answered(90, True) > answered(90, False)
    assert answered(8, True) == answered(8, False)


def test_a_patient_exit_answers_less_and_has_less_say():
    def guess(patient):
        world = World(noise=2, usual=0)
        kind = world.thing()
        things = [world.thing(kind, 0.6) for _ in range(90)]
        exit_ = exit_of(statistics(world, things, 10), patient=patient)
        return exit_(end_to_end(np.concatenate([seen(world, thing, 5) for thing in things])))

    usual, patient = guess(False), guess(True)
    assert 0 < patient.stands.sum() < usual.stands.sum()
    assert patient.say < usual.say


@pytest.mark.parametrize(("column", "stands"), [(0, True), (1, False), (-1, False)])
def test_a_picture_marked_as_something_else_is_left_to_the_full_pass(column, stands):
    world = World()
    things = [world.thing() for _ in range(3)]
    photo = world.photos(things[0], 1, noise=0.3).class_tokens
    assert exit_of(statistics(world, things, 10), photo, [column])(end_to_end(photo)).stands == [stands]


def test_single_photos_show_nothing_of_where_it_is_right():
    world = World()
    assert [has_spread(statistics(world, [world.thing()], photos)) for photos in (1, 2)] == [False, True]


def test_among_many_classes_it_needs_a_clear_lead_where_it_is_poor():
    world = World(usual=0)
    kind = world.thing()
    good, poor = ([world.thing(kind, apart) for _ in range(90)] for apart in (0.5, 0.05))
    assert outcome(world, good, eager=True)[0] > 0.95
    assert outcome(world, poor, eager=True)[1] < 0.05
