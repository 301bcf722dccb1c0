"""Pascal VOC: an XML file for each photo."""

import re
from pathlib import Path
from xml.etree import ElementTree

from mote_edge.runtime.data.box_formats.marks import (
    Marks,
    bounds,
    is_true,
    number,
    parsing,
    read_bytes,
    read_text,
    stated_size,
    turned,
)
from mote_edge.runtime.system.errors import MoteError


def read_voc(file: Path) -> Marks:
    with parsing(file, "Pascal VOC"):
        try:
            root = ElementTree.fromstring(read_bytes(file).lstrip())
        except (ElementTree.ParseError, ValueError):  # as text, so that a wrong encoding is named
            root = ElementTree.fromstring(read_text(file).lstrip())
        if root.tag != "annotation":
            raise ValueError("it is no <annotation>")
        marks = Marks(stated_size(root.findtext("size/width"), root.findtext("size/height")))
        for thing in root.iterfind("object"):
            corners = [_field(thing, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
            for corner in corners:
                if re.fullmatch(r"[1-9],\d{3}", corner) and 1000 * number(corner) <= max(marks.size or [1e9]):
                    raise ValueError(f"the comma in {corner} may mark decimals or thousands")
            x0, y0, x1, y1 = map(number, corners)
            more = {each.findtext("name"): each.findtext("value") for each in thing.iter("attribute")}
            box = turned(bounds((x0, x1), (y0, y1)), more.get("rotation"))
            if is_true(more.get("is_crowd")):
                marks.crowds.append(box)
            else:
                marks.add(_field(thing, "name"), box)
        return marks


def refuse_cvat(file: Path) -> None:
    """Raise for CVAT's own XML, whose photos would otherwise pass for a class called `images`."""
    with parsing(file, "Pascal VOC"), file.open("rb") as stream:
        if re.search(rb"<annotations>\s*<version>", stream.read(200)):
            raise MoteError(f"{file} is in CVAT's own format. Export the task as COCO, YOLO or PASCAL VOC.")


def _field(element: ElementTree.Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text
