"""Checking parts that have been recognised, each against its own product."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mote_edge.runtime.data.boxes import cut_out
from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.inspect.bank import score_of
from mote_edge.runtime.heads.inspect.inspection import Inspection, Reason
from mote_edge.runtime.heads.inspect.product import Product, defects_in
from mote_edge.runtime.heads.inspect.surface import Surface, with_margin
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.types import Picture


class Inspector:
    """For any thread."""

    def __init__(self, products: Mapping[tuple[str, bool], Product], surface: Surface) -> None:
        """`products` are by name, and by whether their photos are of things in boxes."""
        self.products, self._surface = products, surface

    def check(self, picture: Picture, answer: Prediction | Found, expected: str | None = None) -> Inspection:
        """Only a known product passes and, if one is `expected`, only that. A `Found`'s is cut out.

        An unknown part is still compared with its nearest class, as a bad defect may be why it is unknown.
        """
        reason: Reason | None = None
        if answer.state != "known":
            reason = "empty" if answer.state == "empty" else "unknown"
        elif expected not in (None, answer.label):
            reason = "wrong_product"
        name = expected or answer.label or next((each.label for each in answer.top), "")
        if reason == "empty":
            return Inspection(None, reason, (0, 0, picture.shape[1], picture.shape[0]))
        result = self.compare(picture, name, thing=isinstance(answer, Found))
        return replace(result, label=answer.label, reason=reason or result.reason)

    def compare(self, picture: Picture, name: str, *, thing: bool) -> Inspection:
        """Check a part that is taken to be of some class."""
        height, width = picture.shape[:2]
        if not (product := self.products.get((name, thing))):
            return Inspection(name, "no_good_parts", (0, 0, width, height))
        with ONE_BLAS_THREAD:
            distances = product.distances(self._surface, picture)
        score, threshold = round(score_of(distances), 4), round(product.threshold.value, 4)
        sound = score <= threshold  # which a NaN is not
        defects = () if sound else defects_in(distances, threshold, (width, height))
        box, heat = (0, 0, width, height), distances / threshold
        return Inspection(name, None if sound else "defect", box, name, score, threshold, defects, heat)

    def check_things(self, picture: Picture, objects: Objects, expected: str | None = None) -> Objects:
        boxes = (with_margin(each.box, picture) for each in objects)
        return Objects(
            replace(each, inspection=self.check(cut_out(picture, box), each, expected).at(box))
            for each, box in zip(objects, boxes, strict=True)
        )
