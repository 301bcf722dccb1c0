"""labelme and AnyLabeling: a JSON file of `shapes` for each photo."""

import json
import math
from pathlib import Path

from mote_edge.runtime.data.box_formats.marks import (
    LARGEST_JSON,
    Marks,
    bounds,
    number,
    parsing,
    read_bytes,
    read_text,
    stated_size,
)

_NO_AREA = ("point", "points", "line", "linestrip")
_IGNORED = "__ignore__"


def read_labelme(file: Path) -> Marks | None:
    """Give the bounds of each shape. It is None for other JSON, and for points and lines alone."""
    with parsing(file, "labelme's JSON"):
        if b'"shapes"' not in read_bytes(file, LARGEST_JSON).replace(b"\0", b""):
            return None
        content = json.loads(read_text(file, LARGEST_JSON))  # it may hold the photo too
        things: dict[tuple[str, object], list[tuple[float, float]]] = {}
        for index, shape in enumerate(content["shapes"]):
            kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
            points = [(number(x), number(y)) for x, y in shape["points"]]
            if kind == "circle":
                (x, y), radius = points[0], math.dist(*points)
                points = [(x - radius, y - radius), (x + radius, y + radius)]
            if kind not in _NO_AREA:  # polygons of one group are the parts of a thing that is partly hidden
                key = f"group {group}" if kind == "polygon" and group is not None else index
                things.setdefault(("" if shape["label"] is None else str(shape["label"]), key), []).extend(
                    points
                )
        marks = Marks(stated_size(content.get("imageWidth"), content.get("imageHeight")), upright=True)
        for (name, _), points in things.items():
            box = bounds([x for x, _ in points], [y for _, y in points])
            if name == _IGNORED:
                marks.crowds.append(box)
            else:
                marks.add(name, box)
        return marks if things or not content["shapes"] else None
