"""Choosing the photos that a task is measured on, and finding those that would mislead it."""

import itertools
import logging
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from mote_edge.runtime.data.details import detail, differ_in_detail
from mote_edge.runtime.data.duplicates import SIDE, Signature
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.system.types import Integers, Mask, Picture
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos, Photo
from mote_edge.train.data.duplicates import copies_across, group_near_duplicates, linked_groups

log = logging.getLogger(__name__)

ONE_IN = 5
MOST_HELD_OUT = 100
"""Photos of one class, unless its smallest group of near-duplicates is larger."""
FEWEST_TO_TELL = 10
"""Held-out photos in a task, with near-duplicates counted once."""
_MOST_WARNINGS = 5
_MOST_COMPARED = 200


@dataclass(frozen=True)
class Split:
    training: ClassPhotos
    """Every class, with at least half of its photos."""
    held_out: ClassPhotos
    """Only the classes that can spare some."""


def hold_out(classes: ClassPhotos, seed: int) -> Split:
    """Set a fifth of each class aside, with near-duplicates, and all of one take, on one side.

    A frame of a held-out take that another take repeats, such as the empty scene, is on neither side.
    """
    photos, signatures, labels = _flattened(classes)
    views = group_near_duplicates(signatures)
    groups, bridging = _group(views, [photo.take for photo in photos])
    # A group in two classes cannot be marked fairly, and one of bridges alone has nothing to mark.
    fair = set(groups[~bridging].tolist()) - set(groups[labels != labels[groups]].tolist())
    random = np.random.default_rng(seed)
    ends = list(itertools.accumulate(map(len, classes.values())))
    chosen = [group for own in np.split(groups, ends[:-1]) for group in _choose(own, fair, random)]
    aside = np.isin(groups, chosen)
    held = aside & ~bridging
    if len(np.unique(views[held])) < FEWEST_TO_TELL:
        return Split(classes, {})
    names = list(classes)
    split = Split({name: [] for name in names}, {})
    for side, members in ((split.training, ~aside), (split.held_out, held)):
        for index in np.flatnonzero(members):
            side.setdefault(names[labels[index]], []).append(photos[index])
    return split


def warn_of_photos_in_two_classes(classes: ClassPhotos) -> None:
    photos, signatures, labels = _flattened(classes)

    @lru_cache(maxsize=256)
    def detail_of(index: int) -> Picture:
        return detail(read_image(photos[index].path))

    def same(one: int, other: int) -> bool:
        """Compare in detail: a signature would miss a gate that is open in one photo only."""
        return not differ_in_detail(detail_of(one), detail_of(other))

    pairs = copies_across(signatures, labels)
    # In a fixed scene, all pairs are suspects. Only the closest are compared in detail.
    pairs.sort(key=lambda pair: int(cv2.absdiff(signatures[pair[0]], signatures[pair[1]]).sum()))
    copies = [
        pair
        for place, pair in enumerate(pairs)
        if (same(*pair) if place < _MOST_COMPARED else photos[pair[0]].hash == photos[pair[1]].hash)
    ]
    files = list(dict.fromkeys(tuple(photos[index].origin for index in pair) for pair in sorted(copies)))
    for first, second in files[:_MOST_WARNINGS]:
        log.warning("the same photo is in two classes: %s and %s. Take out the wrong one.", first, second)
    if files[_MOST_WARNINGS:]:
        log.warning("and %s like these", count(len(files) - _MOST_WARNINGS, "more pair"))


def _flattened(classes: ClassPhotos) -> tuple[list[Photo], Signature, Integers]:
    photos = [photo for each in classes.values() for photo in each]
    signatures = np.frombuffer(b"".join(photo.signature for photo in photos), np.uint8).reshape(
        -1, SIDE, SIDE, 3
    )
    return photos, signatures, np.arange(len(classes)).repeat(list(map(len, classes.values())))


def _group(views: Integers, takes: list[Path]) -> tuple[Integers, Mask]:
    """Join each view's photos and each take's, and mark the views that would have tied takes together."""
    sizes = Counter(takes)
    shown = {(view, take) for view, take in zip(views.tolist(), takes, strict=True) if sizes[take] > 1}
    bridges = [view for view, times in Counter(view for view, _ in shown).items() if times > 1]
    bridging = np.isin(views, bridges)
    first_of_take: dict[Path, int] = {}
    links = [(index, first_of_take.setdefault(take, index)) for index, take in enumerate(takes)]
    links += [(index, view) for index, view in enumerate(views.tolist()) if not bridging[index]]
    return linked_groups(len(takes), links), bridging


def _choose(groups: Integers, fair: set[int], random: np.random.Generator) -> list[int]:
    """Choose whole groups of one class, given each photo's."""
    sizes = Counter(group for group in groups.tolist() if group in fair)
    order: list[int] = random.permutation(list(sizes)).tolist()
    room = min(len(groups) // ONE_IN, MOST_HELD_OUT)
    smallest = min(sizes.values(), default=0)
    if room and smallest <= len(groups) / 2:  # such as one of two videos
        room = max(room, smallest)
    chosen = []
    for group in order:
        if sizes[group] <= room:
            chosen.append(group)
            room -= sizes[group]
    return chosen
