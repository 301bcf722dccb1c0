"""Devices that are taught."""

import pytest

from mote_edge import Classifier
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.listing import class_states
from tests.miniatures import COLOURS
from tests.shelves import product


def photos(colour, number=6, seed=0):
    return [product(colour, seed + index) for index in range(number)]


def opened(folder, **settings):
    return Classifier(folder, backend="onnxruntime", threads=1, **settings)


def answers(source):
    """Every class's confidence for a photo of each colour, from a classifier or a folder."""
    if not isinstance(source, Classifier):
        with opened(source) as classifier:
            return answers(classifier)
    predictions = {colour: source.classify(product(colour, 900)) for colour in COLOURS}
    return {(colour, each.label): each.confidence for colour, top in predictions.items() for each in top.top}


def same(first, second):
    return first == pytest.approx(second, abs=1e-4)


def labels(source, *colours):
    if not isinstance(source, Classifier):
        with opened(source) as classifier:
            return labels(classifier, *colours)
    return [source.classify(product(colour, 900)).top[0].label for colour in colours]


def states(folder):
    with Device(folder) as device:
        return {each.name: each for each in class_states(device)}


def stored(folder):
    """Every row of a device's store but its counters."""
    with Device(folder) as device:
        rows = device.store.database.rows
        tables = rows("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        return {name: rows(f"SELECT * FROM {name}") for (name,) in tables}


def pictures_in(folder):
    return [jpeg for *_, jpeg in stored(folder)["pictures"]]
