"""Grey pictures of classes that were taught in colour, as a camera gives at night."""

from functools import cache

import numpy as np

from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.encoder.features import unit
from mote_edge.runtime.system.types import Floats, Mask

_AS_GREY = 0.97
"""A cosine between colour histograms. It allows for a sensor's noise, and a cast of about 3%."""
NEARLY_GREY = 0.9
"""The same for a class's mean, such as that of steel parts, some of whose photos have no colour."""


def are_grey(descriptors: Floats, width: int, least: float = _AS_GREY) -> Mask:
    """Mark the descriptors whose colour histogram is that of a grey picture. Their parts have a `width`."""
    grey: Mask = unit(descriptors[:, width : 2 * width - 1]) @ _grey_histogram(width) > least
    return grey


def usual_colours(clusters: Statistics) -> Floats | None:
    """Give the clusters' mean colours, or None if they were all taught in grey."""
    means, width = clusters.descriptor.means, clusters.class_token.means.shape[1]
    return None if are_grey(means, width).all() else means[:, width : 2 * width].mean(axis=0)


def with_colours(descriptors: Floats, colours: Floats) -> Floats:
    """Give all descriptors the same colours, which then tell nothing apart."""
    alike = descriptors.copy()
    alike[:, len(colours) : 2 * len(colours)] = colours
    return alike


@cache
def _grey_histogram(width: int) -> Floats:
    return unit(ColourBins(1, width)(np.zeros((1, 1, 1, 3), np.uint8))[0, :-1])  # the last is a constant
