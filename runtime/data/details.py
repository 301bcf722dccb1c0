"""Seeing a small change in a scene that is otherwise the same, such as a gate that opens."""

import cv2
import numpy as np

from mote_edge.runtime.system.types import Floats, Mask, Picture

SIDE = 128
LEAST_SHARE = 0.003  # of the picture, within one window
_WINDOW = SIDE // 4
_NOISE = 7.0  # levels by which any pixel may differ
_SLIP = 0.2  # and this share of the range round it, for what lining the two up leaves
_USUAL = 90  # the percentile of the differences that is taken for noise
_FURTHEST_SHIFT = 0.04 * SIDE
_MARGIN = 3


def detail(picture: Picture) -> Picture:
    """Reduce a picture to what `changed_places` compares."""
    small = cv2.resize(
        picture, (min(picture.shape[1], SIDE), min(picture.shape[0], SIDE)), interpolation=cv2.INTER_AREA
    )
    return np.asarray(cv2.resize(small, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR), np.uint8)


def differ_in_detail(first: Picture, second: Picture) -> bool:
    """Say whether two details of one view differ in some part, by more than shake, noise and exposure."""
    changed = changed_places(first, second).astype(np.float32)
    within = cv2.boxFilter(changed, -1, (_WINDOW, _WINDOW), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return bool(within.max() >= LEAST_SHARE * SIDE**2)


def changed_places(first: Picture, second: Picture) -> Mask:
    """Mark the [SIDE, SIDE] places where two details differ far more than they do in most."""
    one, other = (
        np.asarray(cv2.GaussianBlur(each.astype(np.float32), (0, 0), 0.6)) for each in (first, second)
    )
    shift = _shift(one, other)
    moved = np.array([[1, 0, shift[0] / 2], [0, 1, shift[1] / 2]])  # half each, so that both blur alike
    one, other = (
        np.asarray(
            cv2.warpAffine(
                each, moved, (SIDE, SIDE), flags=cv2.INTER_LINEAR | way, borderMode=cv2.BORDER_REPLICATE
            )
        )
        for each, way in ((one, 0), (other, cv2.WARP_INVERSE_MAP))
    )
    gain = np.median(((other + 8) / (one + 8))[::4, ::4].reshape(-1, 3), axis=0)
    one = ((one + 8) * gain - 8).clip(0, 255).astype(np.float32)
    ranges = (cv2.morphologyEx(each, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for each in (one, other))
    beyond = (np.abs(one - other) - _SLIP * np.minimum(*ranges)).max(axis=2)
    changed: Mask = beyond > _NOISE + 2 * max(0.0, float(np.percentile(beyond[::2, ::2], _USUAL)))
    if np.abs(shift).max() > 0.3:  # the edges show what the other picture does not
        changed[:_MARGIN] = changed[-_MARGIN:] = changed[:, :_MARGIN] = changed[:, -_MARGIN:] = False
    return changed


def _shift(one: Picture, other: Picture) -> Floats:
    """Find how far the camera moved, in pixels across and down."""
    grey = [cv2.GaussianBlur(cv2.cvtColor(each, cv2.COLOR_BGR2GRAY), (0, 0), 1.5) for each in (one, other)]
    warp = np.eye(2, 3, dtype=np.float32)
    try:
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-4
        shift = np.asarray(
            cv2.findTransformECC(grey[0], grey[1], warp, cv2.MOTION_TRANSLATION, stop)[1][:, 2], np.float32
        )
    except cv2.error:  # a blank picture has nothing to line up
        return np.zeros(2, np.float32)
    return shift if np.abs(shift).max() <= _FURTHEST_SHIFT else np.zeros(2, np.float32)
