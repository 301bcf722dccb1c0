"""Scenes of coloured discs, with their boxes."""

import cv2
import numpy as np

from mote_edge.runtime.integrations.video import open_video
from tests.miniatures import COLOURS

TAUGHT = ("red", "green", "blue")
CROWD = [("red", 30, 30), ("green", 100, 40), ("blue", 170, 110), ("red", 60, 115), ("blue", 120, 90)]
_RADIUS, _WIDTH, _HEIGHT = 11, 200, 150


def scene(things, seed=0, radius=_RADIUS):
    picture = np.random.default_rng(seed).normal(128, 4, (_HEIGHT, _WIDTH, 3)).astype(np.uint8)
    for colour, x, y in things:
        cv2.circle(picture, (int(x), int(y)), radius, COLOURS[colour], -1)
    return picture


def alone(colour, seed=0):
    """Five scenes of one disc."""
    places = np.random.default_rng(seed + list(COLOURS).index(colour)).integers(25, (175, 125), (5, 2))
    return [[(colour, *place)] for place in places.tolist()]


def write_yolo(folder, scenes):
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(COLOURS))
    for number, things in enumerate(scenes):
        cv2.imwrite(str(folder / "images" / f"{number}.png"), scene(things, len(things)))
        size = f"{2 * _RADIUS / _WIDTH} {2 * _RADIUS / _HEIGHT}"
        lines = [f"{list(COLOURS).index(name)} {x / _WIDTH} {y / _HEIGHT} {size}" for name, x, y in things]
        (folder / "labels" / f"{number}.txt").write_text("\n".join(lines))
    return folder


def belt(frame):
    """The three colours pass from left to right, and are gone by frame 46."""
    return scene([(name, 7 * frame - 50 * at, 50 + 20 * at) for at, name in enumerate(TAUGHT)], frame)


def write_belt(path, frames=50):
    writer = open_video(path, 10, belt(0))
    for frame in range(frames):
        writer.write(belt(frame))
    writer.release()
    return path


def labels_of(objects):
    return sorted((each["label"] if isinstance(each, dict) else each.label) or "?" for each in objects)
