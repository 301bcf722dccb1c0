"""Folding batches of taught photos into a class's looks, on a device or in a model."""

from collections.abc import Sequence

from mote_edge.runtime.classes.looks import in_nearest_look, look_gaps, pool, with_look
from mote_edge.runtime.classes.statistics import Statistics

FEWEST_FOR_A_LOOK = 5
"""Fewer photos of a known class are corrections. As a look, they would win photos from its neighbours."""
_UNLIKE = 6.0
"""A gap between looks. Whitening would discount so wide a spread, and with it what tells classes apart."""


def with_batches(looks: Statistics | None, batches: Sequence[Statistics]) -> tuple[Statistics, list[int]]:
    """Give a class's looks once it has more rows. Sort them by their content, and time plays no part.

    Corrections join the nearest look. Those that are unlike all its looks wait until they are enough for
    one of their own: their places are given too.
    """
    small = {place: row for place, row in enumerate(batches) if row.counts[0] < FEWEST_FOR_A_LOOK}
    for row in (row for place, row in enumerate(batches) if place not in small):
        looks = row if looks is None else with_look(looks, row)
    if looks is None:
        return pool(Statistics.join(batches)), []
    unlike = {place: row for place, row in small.items() if look_gaps(looks, row).min() > _UNLIKE}
    if alike := [row for place, row in small.items() if place not in unlike]:
        looks = in_nearest_look(looks, pool(Statistics.join(alike)))
    if sum(row.counts[0] for row in unlike.values()) < FEWEST_FOR_A_LOOK:
        return looks, list(unlike)
    return with_look(looks, pool(Statistics.join(list(unlike.values())))), []
