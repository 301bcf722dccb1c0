"""Pictures whose meaning is at one side, in their handedness, or in a small part of a fixed scene."""

import cv2
import numpy as np

from tests.miniatures import write_photo
from tests.scenes import scene


def noisy(picture, seed, light=0.03, noise=3):
    random = np.random.default_rng(seed)
    lit = picture * random.uniform(1 - light, 1 + light) + random.normal(0, noise, picture.shape)
    return lit.clip(0, 255).astype(np.uint8)


def at_one_side(subject, seed, thirds=(0, 2)):
    """A 3:1 picture of some wall, with a square subject in one of its thirds."""
    side, third = len(subject), np.random.default_rng(seed).choice(thirds)
    wall = cv2.GaussianBlur(scene(seed, side, 3 * side), (0, 0), side / 40) // 3 + 85
    wall[:, third * side : (third + 1) * side] = subject
    return wall


def arrow(way, seed, side=160):
    random = np.random.default_rng(seed)
    outline = np.array([(-5, -1), (1, -1), (1, -3), (5, 0), (1, 3), (1, 1), (-5, 1)]) * side / 16
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-12, 12), random.uniform(0.8, 1.2))[:, :2]
    corners = outline @ turn.T + side / 2 + random.uniform(-0.06, 0.06, 2) * side
    picture = np.full((side, side, 3), random.integers(170, 240, 3), np.uint8)
    cv2.fillPoly(picture, [corners.astype(np.int32)], random.integers(0, 90, 3).tolist(), cv2.LINE_AA)
    return noisy(picture[:, ::-1] if way == "left" else picture, seed)


def yard(state, seed, at=(0.45, 0.45), kind="bars", ground=None, light=0.03):
    """A fixed scene with a gate in 2% of it. Bars leave the mean colour as it was."""
    picture = (scene(7, 360, 640) // 2 + 64 if ground is None else ground).copy()
    height, width = picture.shape[:2]
    side = round((0.02 * height * width) ** 0.5)
    gate = picture[round(at[1] * height) :, round(at[0] * width) :][:side, :side]
    if state == "shut":
        bars = np.where(np.arange(gate.shape[1]) * 10 // side % 2, 45, -45)[:, None]
        gate[:] = (gate.astype(int) + {"bars": bars, "faint": -20, "dark": -80}[kind]).clip(0, 255)
    return noisy(picture, 2 * seed + (state == "shut"), light)


def write_set(folder, draw, names, photos, seed=0):
    for place, name in enumerate(names):
        for index in range(photos):
            write_photo(folder / name / f"{index}.jpg", draw(name, seed + 1000 * place + index))
    return folder
