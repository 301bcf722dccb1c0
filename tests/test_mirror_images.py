"""Classes that are each other's mirror image."""

import shutil

import cv2
import numpy as np
import pytest

from mote_edge import Classifier, ModelFolder
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.encoder.handedness import WIDTH, handedness
from mote_edge.runtime.heads.label.mirror_twins import MirrorTwins
from tests.miniatures import write_photo
from tests.test_confidence import World, statistics_of

SIDES = ("left", "right")


def letter(side, seed, size=64):
    """A faint, turned letter on a plain ground, whose colour is all that a miniature backbone notices."""
    random, mask = np.random.default_rng([seed, SIDES.index(side)]), np.zeros((64, 64), np.uint8)
    cv2.putText(mask, "F", (16, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.7, 12, 5)
    turn = cv2.getRotationMatrix2D((32, 32), random.uniform(-15, 15), random.uniform(0.8, 1))
    drawn = cv2.warpAffine(mask, turn, (64, 64))[..., None] + random.integers(40, 200, 3).astype(np.uint8)
    return cv2.resize(drawn if side == "right" else drawn[:, ::-1], (size, size))


def test_handedness_changes_sign_in_a_mirror_and_a_blank_picture_has_none():
    picture = letter("right", 0, 96)
    plain, mirrored, blank = handedness(np.stack([picture, picture[:, ::-1], 0 * picture]))
    assert (plain.shape, np.abs(plain).max() > 0.5, blank.any()) == ((WIDTH,), True, False)
    np.testing.assert_allclose(mirrored, -plain, atol=0.02)


def test_only_classes_that_look_alike_and_turn_opposite_ways_are_twins():
    world = World()
    glove, other = world.thing(), world.thing()
    classes = [(glove, "right", 0), (glove, "left", 0), (other, "right", 20), (other, "right", 40)]
    looks = []
    for thing, side, start in classes:
        pixels = np.stack([letter(side, start + seed) for seed in range(12)])
        looks.append(world.photos(thing, 12)._replace(handedness=handedness(pixels)))
    statistics = statistics_of(*enumerate(looks))
    assert MirrorTwins(statistics).columns(np.arange(4)).tolist() == [1, 0, 2, 3]
    stored_without = statistics_of((4, world.photos(glove, 12)))
    assert MirrorTwins(Statistics.join([statistics, stored_without])).columns(np.arange(5))[
        [0, 4]
    ].tolist() == [1, 4]


@pytest.mark.parametrize("way", ["teach", "train"])
def test_mirror_images_get_their_own_labels(way, blank, fine_backbone, tmp_path):
    bundle = tmp_path / "bundle"
    if way == "teach":
        with Classifier(shutil.copytree(blank, bundle), threads=1) as classifier:
            for side in SIDES:
                classifier.teach(side, [letter(side, seed) for seed in range(16)])
    else:
        for side in SIDES:
            for seed in range(16):
                write_photo(tmp_path / "photos" / side / f"{seed}.png", letter(side, seed))
        model = ModelFolder(tmp_path / "model", backbone=fine_backbone, epochs=0, framing="centre")
        model.add(tmp_path / "photos")
        model.export(bundle, precision="fp32")
    with Classifier(bundle, threads=1) as classifier:
        best = [
            classifier.classify(letter(side, seed)).top[0].label for side in SIDES for seed in range(50, 60)
        ]
    assert best == ["left"] * 10 + ["right"] * 10
