"""YOLO: a text file for each photo, and a list of class names."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mote_edge.runtime.data.box_formats.marks import Corners, Marks, bounds, parsing, read_text
from mote_edge.runtime.system.errors import MoteError

NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")
_TRACED = 20
"""An outline of this many numbers loses nothing by its last point."""


class Classes(NamedTuple):
    names: dict[int, str]
    keypoints: bool = False
    """Whether each box is followed by keypoints."""


def read_classes(file: Path) -> Classes:
    """Read the class names by number, from `data.yaml` or from a file with one on each line."""
    with parsing(file, "a list of class names"):
        if not (text := read_text(file)).strip():
            raise ValueError("it is empty")
        if file.suffix.lower() not in (".yaml", ".yml"):
            names = {number: name.strip() for number, name in enumerate(text.splitlines()) if name.strip()}
            return Classes(_renumbered(names, file.with_name("notes.json")))
        import yaml

        try:
            content = yaml.load(text, yaml.BaseLoader)  # all text: a class may be called "no"
        except yaml.YAMLError as error:
            raise ValueError(error) from error
        listed = content.get("names") if isinstance(content, dict) else None
        if not isinstance(listed, list | dict):
            raise ValueError("it has no list such as `names: [apple, pear]`")
        numbered = listed.items() if isinstance(listed, dict) else enumerate(listed)
        return Classes({int(number): name.strip() for number, name in numbered}, "kpt_shape" in content)


def read_yolo(file: Path, classes: Classes) -> Marks:
    """Read lines of a class's number and then a centre and size, or an outline.

    Keypoints, a score and a track's id may follow, and are dropped.
    """
    marks = Marks()
    with parsing(file, "YOLO labels"):
        for place, line in enumerate(read_text(file).splitlines(), 1):
            line = line.partition("#")[0].strip()
            if not (cells := line.replace(",", "." if len(line.split()) > 1 else " ").split()):
                continue
            try:
                number, x, y, width, height, *more = (float(cell.rstrip(".")) for cell in cells)
            except ValueError as error:
                raise ValueError(f"line {place} is not `class x y width height`") from error
            if number not in classes.names:
                raise MoteError(
                    f"line {place} of {file} has the class number {number:g}, which has no name. "
                    "Correct it, or add the name to the list of classes: they count from 0."
                )
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            if not (classes.keypoints or _follows_a_box(more, box, whole=cells[-1].isdigit())):
                box = _outline([x, y, width, height, *more], place, whole=cells[-1].isdigit())
            elif min(width, height) > 2:
                raise ValueError(f"line {place} is in pixels, where YOLO has shares of the sides, 0 to 1")
            marks.add(classes.names[int(number)], box, relative=True)
    return marks


def _follows_a_box(values: list[float], box: Corners, *, whole: bool) -> bool:
    """Tell a score, an id or keypoints from more of an outline. `whole` is whether the last has no point."""
    if len(values) == 2:  # an id of 0 or 1 might be a triangle's corner, at the picture's edge
        return whole and (values[1] > 1 or all(-0.01 < edge < 1.01 for edge in box))
    visibilities = set(values[2::3])
    unlike_an_outline = 2 in visibilities or len(values) % 2 == 1 or not any(values)
    return len(values) < 2 or (len(values) % 3 == 0 and visibilities <= {0, 1, 2} and unlike_an_outline)


def _outline(values: list[float], place: int, *, whole: bool) -> Corners:
    if whole and (
        values[-1] > 1 or len(values) % 2 or len(values) >= _TRACED
    ):  # an id, perhaps after a score
        values = values[: -1 if len(values) % 2 else -2]
    if len(values) % 2:
        raise ValueError(f"line {place} is no box or outline. With keypoints, data.yaml needs a `kpt_shape`")
    if min(max(values[::2]), max(values[1::2])) > 2:
        raise ValueError(f"line {place} is in pixels, where YOLO has shares of the sides, 0 to 1")
    return bounds(values[::2], values[1::2])


def _renumbered(names: dict[int, str], notes: Path) -> dict[int, str]:
    """Take the numbers from Label Studio's notes, as its list is not always in their order."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        noted = {int(each["id"]): each["name"] for each in json.loads(read_text(notes))["categories"]}
        if sorted(noted.values()) == sorted(names.values()):
            return noted
    return names
