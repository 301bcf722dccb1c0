"""Devices that are taught."""

import pytest

from mote_edge import Classifier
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
