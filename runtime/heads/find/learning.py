"""Giving photos the boxes that finding learns from, on a device or in training."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mote_edge.runtime.data.boxes import Boxed, overlaps
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.sheets import contact_sheet, thumbnail
from mote_edge.runtime.data.teaching_photos import Photo, spread
from mote_edge.runtime.heads.find.guessing import guess_boxes
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.system.types import Floats, Picture
from mote_edge.runtime.system.wording import count

log = logging.getLogger(__name__)

SHEET = Path("guessed-boxes.jpg")
EMPTY_PICTURES = 4
_ON_A_SHEET = 600


class Guesses(list[Picture]):
    """A thumbnail of each box that was guessed, for the user to check."""

    def sheet(self, columns: int = 10) -> Picture:
        return contact_sheet(spread(self, _ON_A_SHEET), columns)

    def show(self) -> None:
        if not self:
            return
        try:
            SHEET.write_bytes(as_jpeg(self.sheet()))
        except OSError as error:
            log.warning("cannot show the guessed boxes in %s: %s", SHEET, error.strerror)
        else:
            log.warning("guessed the box in %s: check them in %s", count(len(self), "photo"), SHEET)


def with_boxes(
    name: str, photos: Sequence[Photo], passes: Passes, empty: Sequence[Picture] | None, guesses: Guesses
) -> list[Boxed]:
    """Where one class's photos have no boxes, guess one, with the help of the `empty` scene's pictures.

    `empty` is None for a class that is background itself: such a photo then shows no thing.
    """
    scenes = [Boxed(e.picture, e.boxes, np.array(e.own, bool)) for e in photos if e.boxes is not None]
    alone = [each.picture for each in photos if each.boxes is None]
    if empty is None:
        return scenes + [Boxed(picture, np.empty((0, 4)), np.empty(0, bool)) for picture in alone]
    found = (each.found for each in photos if each.boxes is None)
    for picture, guess, boxes in zip(
        alone, guess_boxes(alone, passes, empty[:EMPTY_PICTURES]), found, strict=True
    ):
        box = guess if boxes is None else _likeliest(boxes, guess)
        scenes.append(Boxed(picture, box[None], np.ones(1, bool)))
        guesses.append(thumbnail(picture, box, name))
    return scenes


def _likeliest(found: Floats, guess: Floats) -> Floats:
    """A correction is about a thing that was found. Take its box, as a guess may be only a part of it."""
    fits = overlaps(guess[None], found)[0]
    return np.asarray(found[fits.argmax()]) if fits.any() or len(found) == 1 else guess
