"""Grey pictures of classes that were taught in colour."""

import numpy as np
import pytest

from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.encoder.features import join_features
from mote_edge.runtime.heads.label.grey import are_grey
from tests.miniatures import COLOURS
from tests.test_confidence import WIDTH, World, decider, share, statistics_of

GREY = (120, 120, 120)


def painted(world, thing, colour, count=20, noise=2):
    """Give photos of a thing, with the colour histogram of real pixels."""
    photos = world.photos(thing, count)
    pixels = (colour + world.random.normal(0, noise, (count, 16, 16, 3))).clip(0, 255).astype(np.uint8)
    parts = photos.descriptor.reshape(count, -1, WIDTH)
    means = np.concatenate([ColourBins(16, WIDTH)(pixels)[:, None], parts[:, 2:]], axis=1)
    return photos._replace(centre_means=means)


def taught_in(world, things, colours):
    return decider(
        statistics_of(*enumerate(painted(world, *each) for each in zip(things, colours, strict=False)))
    )


@pytest.mark.parametrize(("colour", "grey"), [(GREY, True), ((120, 122, 120), True), ((90, 120, 150), False)])
def test_noise_and_a_slight_cast_are_still_grey(colour, grey):
    world = World()
    assert set(are_grey(painted(world, world.thing(), colour).descriptor, WIDTH)) == {grey}


def test_things_taught_in_colour_keep_their_labels_in_grey_and_strangers_get_none():
    world = World()
    things = [world.thing() for _ in COLOURS]
    decide = taught_in(world, things, COLOURS.values()).decide
    for place, thing in enumerate(things):
        assert share(decide(painted(world, thing, GREY)), label=f"c{place}") == 1
    assert share(decide(painted(world, world.thing(), GREY)), state="unknown") == 1


def test_a_grey_class_is_still_told_from_its_coloured_twin_and_takes_no_other_class_at_night():
    world = World()
    cup, plate = world.thing(), world.thing()
    decide = taught_in(world, [cup, cup, plate], [COLOURS["red"], GREY, COLOURS["blue"]]).decide
    assert share(decide(painted(world, cup, GREY, 50)), label="c1") == 1
    assert share(decide(painted(world, plate, GREY, 50)), label="c2") == 1


def test_a_grey_picture_in_a_batch_changes_no_other_answer():
    world = World()
    things = [world.thing() for _ in range(2)]
    decide = taught_in(world, things, COLOURS.values()).decide
    pictures = painted(world, things[0], COLOURS["blue"], 1), painted(world, things[1], GREY, 1)
    together = [each.confidence for each in decide(join_features(pictures))]
    assert together == pytest.approx([decide(each)[0].confidence for each in pictures], abs=1e-4)
