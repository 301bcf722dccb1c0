"""Drawn pictures of small parts on a belt, which stand in for photos."""

from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.system.types import Floats, Integers, Picture

_SIDE = 256


def _polygon(corners: int, radii: tuple[float, ...] = (1.0,)) -> Floats:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    outline: Floats = np.stack([np.cos(angles), np.sin(angles)], axis=1) * np.resize(radii, corners)[:, None]
    return outline


def _hole(radius: float, x: float = 0.0) -> Floats:
    outline: Floats = _polygon(24, (radius,)) + np.array([x, 0])
    return outline


def _mirrored(*half: tuple[float, float]) -> Floats:
    return np.array([*half, *((x, -y) for x, y in reversed(half))])


_PARTS = {
    "washer": [_polygon(48), _hole(0.45)],
    "nut": [_polygon(6), _hole(0.45)],
    "gear": [_polygon(48, (1, 1, 0.75, 0.75)), _hole(0.25)],
    "saw-blade": [_polygon(48, (1, 0.8)), _hole(0.12)],
    "bolt": [_mirrored((-1, 0.4), (-0.65, 0.4), (-0.65, 0.18), (1, 0.18))],
    "nail": [_mirrored((-1, 0.25), (-0.92, 0.25), (-0.92, 0.07), (0.75, 0.07), (1, 0))],
    "link": [_mirrored((-1, 0.3), (1, 0.3)), _hole(0.14, -0.65), _hole(0.14, 0.65)],
    "star": [_polygon(10, (1, 0.45))],
    "plate": [_polygon(4), _hole(0.12, -0.5), _hole(0.12, 0.5)],
}


def draw_dataset(folder: Path, train: int, test: int) -> None:
    """Write `folder/{train,test}/<part>/*.jpg`, with that many pictures of each part."""
    random = np.random.default_rng(0)
    for split, pictures in (("train", train), ("test", test)):
        for name, outlines in _PARTS.items():
            (folder / split / name).mkdir(parents=True)
            for index in range(pictures):
                _, data = cv2.imencode(".jpg", _draw(outlines, random))
                (folder / split / name / f"{index}.jpg").write_bytes(data.tobytes())


def gear_in_a_fixture(random: np.random.Generator, *, cracked: bool = False) -> Picture:
    """Draw one product as an inspecting camera sees it: always nearly the same."""
    side, angle = 3 * _SIDE, random.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre, ground = side * random.uniform(0.48, 0.52, 2), (58, 52, 48)

    def placed(outline: Floats) -> Integers:
        return np.asarray(np.rint(0.4 * side * outline @ turn + centre), np.int32)

    picture, brass = np.full((side, side, 3), ground, np.uint8), np.add((80, 165, 205), random.normal(0, 5))
    cv2.fillPoly(picture, list(map(placed, _PARTS["gear"])), brass.tolist(), cv2.LINE_AA)
    cv2.polylines(picture, [placed(_polygon(96, (0.55,)))], True, (0.8 * brass).tolist(), 6, cv2.LINE_AA)
    if cracked:
        crack = np.array([(0.24, 0), (0.34, 0.05), (0.41, -0.02), (0.5, 0.06), (0.57, 0.03), (0.66, 0.1)])
        cv2.polylines(picture, [placed(crack)], False, ground, 5, cv2.LINE_AA)
    small = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    grainy: Picture = np.clip(small + random.normal(0, 3, small.shape), 0, 255).astype(np.uint8)
    return grainy


def _draw(outlines: list[Floats], random: np.random.Generator) -> Picture:
    """Draw a part in any colour, size, place and turn, so that only its shape tells what it is."""
    picture = np.full((_SIDE, _SIDE, 3), random.integers(25, 95, 3), np.uint8)
    for x in range(int(random.integers(32)), _SIDE, 32):
        picture[:, x : x + 2] -= 20
    angle = random.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    size, centre = _SIDE * random.uniform(0.2, 0.34), _SIDE * random.uniform(0.42, 0.58, 2)
    placed = [np.rint(size * outline @ turn + centre).astype(np.int32) for outline in outlines]
    cv2.fillPoly(picture, placed, random.integers(130, 256, 3).tolist(), cv2.LINE_AA)
    grainy: Picture = np.clip(picture + random.normal(0, 6, picture.shape), 0, 255).astype(np.uint8)
    return grainy
