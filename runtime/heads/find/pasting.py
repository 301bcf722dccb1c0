"""Crowded scenes, composed from pictures of one class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mote_edge.runtime.data.boxes import Boxed, areas, around, centres, inside, intersections, sizes
from mote_edge.runtime.system.types import Floats, Mask, Picture

_OUTLINE_SIZE = 64
"""The long side of a box while its outline is traced."""
_LEAST_SEEN = (0.45, 0.85)
"""Each scene draws from this range the share of every thing that stays in sight."""
_MOST_SHARED = 0.65
"""Of the smaller of two boxes."""
_SMALL = 0.13
"""Things are shrunk toward this share of the scene's side."""
_MOST_PASTED = 20
_COVERED = 0.6
"""Things are pasted until their boxes add up to this share of the scene."""


class Cutout(NamedTuple):
    pixels: Picture
    """[height, width, 4]: the last channel is opacity."""
    traced: bool
    """False if no outline was found, and it is the whole box."""

    @property
    def outline(self) -> Floats | None:
        """Points around the thing, in shares of its box."""
        points = cv2.findNonZero((self.pixels[..., 3] > 127).astype(np.uint8))
        if not self.traced or points is None:
            return None
        return np.asarray((cv2.convexHull(points).reshape(-1, 2) + 0.5) / self.pixels.shape[1::-1])


def outline(picture: Picture, box: Floats) -> Picture:
    """Give the opacity of the thing in a box, over that box, by GrabCut. All zeros if nothing stands out."""
    scale, margin = _OUTLINE_SIZE / sizes(box).max(), 8
    width, height = np.maximum(np.rint(sizes(box) * scale), 2).astype(int).tolist()
    warp = np.hstack([np.eye(2) * scale, margin - scale * box[:2, None]])
    shape = width + 2 * margin, height + 2 * margin
    small = cv2.warpAffine(picture, warp, shape, borderMode=cv2.BORDER_REPLICATE)
    marks = np.full(shape[::-1], cv2.GC_BGD, np.uint8)
    within = marks[margin:-margin, margin:-margin]
    within[:] = cv2.GC_PR_FGD
    within[height * 2 // 5 : height * 3 // 5, width * 2 // 5 : width * 3 // 5] = cv2.GC_FGD
    cv2.setRNGSeed(0)
    cv2.grabCut(small, marks, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    contours, _ = cv2.findContours(within & 1, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    opacity = np.zeros((height, width), np.uint8)
    if contours:
        cv2.drawContours(opacity, [max(contours, key=cv2.contourArea)], 0, (255,), -1)
    return opacity


def cut_out(picture: Picture, box: Floats) -> Cutout:
    opacity = outline(picture, box)
    traced = bool(min(np.divide(cv2.boundingRect(opacity)[:1:-1], opacity.shape)) > 0.65)
    if not traced:
        opacity[1:-1, 1:-1] = 255
    (x0, y0), (x1, y1) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    pixels = picture[y0:y1, x0:x1]
    return Cutout(np.dstack([pixels, cv2.resize(opacity, pixels.shape[1::-1])]), traced)


def compose(
    ground: Boxed, cutouts: Sequence[Cutout], random: np.random.Generator, *, any_angle: bool = False
) -> tuple[Picture, Floats, list[int]]:
    """Paste things on a picture, many overlapping. Give all boxes, and which cutout each of the last holds.

    A box bounds what is left in sight, as people draw it.
    """
    picture, boxes = _moved(ground, random)
    extent, pasted = np.array(picture.shape[1::-1]), list[int]()
    seen = [_Seen.whole(box) for box in boxes]
    wanted, least = random.uniform(0.4, 1) * _COVERED * extent.prod(), random.uniform(*_LEAST_SEEN)
    usual = np.sqrt(np.median([each.pixels[..., 0].size for each in cutouts]) / extent.prod())
    scale = random.uniform(np.clip(_SMALL / usual, 0.45, 0.85), 1.1)
    for _ in range(3 * _MOST_PASTED):
        if len(pasted) == _MOST_PASTED or (pasted and areas(boxes).sum() > wanted):
            break
        which = int(random.integers(len(cutouts)))
        thing = _varied(cutouts[which], scale, random, any_angle)
        size = np.array(thing.shape[1::-1], float)
        middle = random.uniform(0.3 * size, np.maximum(extent - 0.3 * size, 0.3 * size))
        if len(boxes) and random.random() < 0.7:
            neighbour, way = boxes[random.integers(len(boxes))], random.normal(size=2)
            reach = (sizes(neighbour) + size) / 2 * random.uniform(0.8 * least, 1.1)
            middle = centres(neighbour) + way / np.abs(way).max() * reach
        corner = np.rint(middle - size / 2).astype(int)
        x0, y0, x1, y1 = inside(np.concatenate([corner, corner + size]), *extent).astype(int).tolist()
        mask = (thing[y0 - corner[1] :, x0 - corner[0] :, 3] > 127)[: y1 - y0, : x1 - x0]
        if mask.size <= 0.6 * size.prod() or not mask.any():
            continue
        new = _Seen(x0, y0, mask, int(mask.sum()))
        after = [*(each.under(new) for each in seen), new]
        if any(each.mask.sum() < least * each.area for each in after):
            continue
        bounds = np.array([each.box for each in after], float)
        shared = intersections(bounds[-1:], bounds[:-1])[0] / np.minimum(areas(bounds[:-1]), mask.size)
        if (shared < _MOST_SHARED).all():
            paste(picture, thing, *corner)
            seen, boxes = after, bounds
            pasted.append(which)
    return picture, boxes, pasted


class _Seen(NamedTuple):
    """The pixels of a thing that nothing hides, and how many it had."""

    x: int
    y: int
    mask: Mask
    area: int

    @classmethod
    def whole(cls, box: Floats) -> "_Seen":
        mask = np.ones(np.ceil(sizes(box)).astype(int)[::-1], bool)
        return cls(int(box[0]), int(box[1]), mask, mask.size)

    @property
    def box(self) -> tuple[int, int, int, int]:
        x, y, width, height = cv2.boundingRect(self.mask.astype(np.uint8))
        return self.x + x, self.y + y, self.x + x + width, self.y + y + height

    def under(self, other: "_Seen") -> "_Seen":
        mask = self.mask.copy()
        below, above = _meeting(mask, other.mask, other.x - self.x, other.y - self.y)
        below &= ~above
        return self._replace(mask=mask)


def _meeting(under: NDArray[Any], over: NDArray[Any], x: int, y: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give the parts of two arrays that meet when the second is laid on the first at a place."""
    under = under[max(y, 0) : max(y + over.shape[0], 0), max(x, 0) : max(x + over.shape[1], 0)]
    return under, over[max(-y, 0) :, max(-x, 0) :][: under.shape[0], : under.shape[1]]


def paste(picture: Picture, thing: Picture, x: int, y: int) -> None:
    """Lay pixels that have an opacity on a picture, as far as they reach it."""
    under, over = _meeting(picture, thing, x, y)
    opacity = over[..., 3:] / np.float32(255)
    under[:] = over[..., :3] * opacity + under * (1 - opacity)


def _moved(ground: Boxed, random: np.random.Generator) -> tuple[Picture, Floats]:
    """Zoom in a little, off centre, so that no place is learned as an object's or as empty."""
    extent, zoom = np.array(ground.picture.shape[1::-1]), random.uniform(1, 1.2, 2)
    shift = (1 - zoom) * extent * random.random(2)
    picture = cv2.warpAffine(
        ground.picture,
        np.hstack([np.diag(zoom), shift[:, None]]),
        extent.tolist(),
        borderMode=cv2.BORDER_REPLICATE,
    )
    moved = around(centres(ground.boxes) * zoom + shift, sizes(ground.boxes) * zoom)
    boxes = inside(moved, *extent)
    return picture, boxes[areas(boxes) > 0.2 * areas(moved)]


def _varied(cutout: Cutout, scale: float, random: np.random.Generator, any_angle: bool) -> Picture:
    """Scale, light and mirror a thing, and turn it if its outline is known or it may lie at any angle."""
    height, width = cutout.pixels.shape[:2]
    angle = cutout.traced * random.normal(0, 50 if random.random() < 0.4 else 6)
    if any_angle:  # a box with no outline is still a box after quarter turns
        angle = random.uniform(0, 360) if cutout.traced else 90 * int(random.integers(4))
    warp = cv2.getRotationMatrix2D((0, 0), angle, scale * random.uniform(0.85, 1.2))
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ warp[:, :2].T
    warp[:, 2] = -corners.min(axis=0)
    shape = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    thing = cv2.warpAffine(cutout.pixels, warp, shape, borderMode=cv2.BORDER_REPLICATE)
    thing[..., :3] = cv2.convertScaleAbs(thing[..., :3], alpha=random.uniform(0.8, 1.15))
    thing[..., 3] = cv2.warpAffine(cutout.pixels[..., 3], warp, shape)
    x, y, width, height = cv2.boundingRect((thing[..., 3] > 127).astype(np.uint8))
    thing = thing[y : y + height, x : x + width] if width else thing
    return thing[:, ::-1] if random.random() < 0.5 else thing
