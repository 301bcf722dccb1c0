"""Finding and naming things, from any set of classes' statistics."""

import math
from collections.abc import Sequence

from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.find.locating import LIKELY, Locator
from mote_edge.runtime.heads.find.naming import Feedback, Namer, ObjectClass
from mote_edge.runtime.heads.find.passes import Described, Passes
from mote_edge.runtime.heads.find.views import Thing, view
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Floats, Picture

__all__ = ["Finder", "ObjectClass"]

_STRENGTH_WIDTH = 0.08


class Finder:
    """A thing of a background class has the state "empty"."""

    def __init__(
        self,
        classes: Sequence[ObjectClass],
        passes: Passes,
        tiles: int = 1,
        choices: Choices | None = None,
        feedback: Feedback | None = None,
    ) -> None:
        self.classes = [each for each in classes if "views" in each.arrays]
        """All but those that were taught from pictures with no thing in them."""
        if not self.classes:
            raise MoteError("no class has been taught with boxes, so nothing can be found. Teach one first.")
        self._passes, feedback = passes, feedback or Feedback()
        located = (*(each.arrays for each in classes), *feedback.boxes)
        self.locate = Locator([each for each in located if "centre" in each], passes, tiles)
        self._namer = Namer(self.classes, choices or Choices(), feedback)

    def find(self, picture: Picture) -> Objects:
        boxes, strengths, _ = self.locate(picture)
        boxes, strengths = boxes[strengths >= LIKELY], strengths[strengths >= LIKELY]
        rows = zip(boxes, strengths.tolist(), self.describe(picture, boxes), strict=True)
        return Objects(self.name(box, strength, [described]) for box, strength, described in rows)

    def describe(self, picture: Picture, boxes: Floats) -> list[Described]:
        """Run the close pass on each box."""
        return self._passes.describe([view(Thing(picture, box), self._passes.close_size) for box in boxes])

    def name(self, box: Floats, strength: float, views: Sequence[Described]) -> Found:
        """Answer for one thing, from any number of close views of it."""
        presence = 1 / (1 + math.exp((LIKELY - _STRENGTH_WIDTH - strength) / _STRENGTH_WIDTH))
        answer, (x0, y0, x1, y1) = self._namer(views, presence), box.tolist()
        name = answer.label, answer.state, answer.class_id
        return Found((x0, y0, x1, y1), *name, answer.confidence, answer.task or None, top=answer.top)
