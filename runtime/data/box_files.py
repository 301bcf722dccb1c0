"""The files in which people keep boxes: YOLO, COCO and Pascal VOC."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from mote_edge.runtime.system.errors import MoteError

LARGEST_COCO = 512 << 20
LARGEST_LABELS = 4 << 20
"""Of any other file."""
MOST_BOXES = 5000
"""In one picture."""

Corners = tuple[float, float, float, float]


class Marks(NamedTuple):
    """One picture's boxes, as a file has them."""

    names: list[str]
    boxes: list[Corners]
    size: tuple[float, float] | None = None
    """The width and height that the file states, if any."""
    relative: bool = False
    """Whether the corners are shares of the picture's sides, rather than pixels."""


def read_names(file: Path) -> dict[int, str]:
    """Read YOLO's class names by number, from `data.yaml` or from a file with one on each line."""
    with _parsing(file, "a list of class names"):
        text = _text(file)
        if file.suffix.lower() not in (".yaml", ".yml"):
            return {number: name.strip() for number, name in enumerate(text.splitlines()) if name.strip()}
        import yaml

        try:
            names = yaml.load(text, yaml.BaseLoader)["names"]  # all text: a class may be called "no"
        except yaml.YAMLError as error:
            raise ValueError(error) from error
        if isinstance(names, str):
            raise ValueError("`names` is no list")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name.strip() for number, name in numbered}


def read_yolo(file: Path, names: dict[int, str]) -> Marks:
    """Each line is a class's number and then a centre and size, perhaps with a score, or an outline."""
    marks = Marks([], [], relative=True)
    with _parsing(file, "YOLO labels"):
        for place, line in enumerate(_text(file).splitlines(), 1):
            if not (cells := line.partition("#")[0].replace(",", "." if " " in line else " ").split()):
                continue
            number, *values = (float(cell.rstrip(".")) for cell in cells)
            if len(values) < 4 or (len(values) > 5 and len(values) % 2):
                raise ValueError(f"line {place} is not `class x y width height`")
            if number not in names:
                raise MoteError(
                    f"line {place} of {file} has the class number {number:g}, which has no name. "
                    "Correct it, or add the name to the list of classes: they count from 0."
                )
            x, y, width, height = values[:4]
            if len(values) <= 5 and min(width, height) > 2:
                raise ValueError(f"line {place} is in pixels, where YOLO has shares of the sides, 0 to 1")
            marks.names.append(names[int(number)])
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            marks.boxes.append(box if len(values) <= 5 else _bounds(values[::2], values[1::2]))
        return _bounded(marks)


def read_voc(file: Path) -> Marks:
    with _parsing(file, "Pascal VOC"):
        root = ElementTree.fromstring(_bytes(file, LARGEST_LABELS).lstrip())
        if root.tag != "annotation":
            raise ValueError("it is no <annotation>")
        marks = Marks([], [], _size(root.findtext("size/width"), root.findtext("size/height")))
        for thing in root.iterfind("object"):
            x0, y0, x1, y1 = (
                float(_field(thing, f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
            )
            marks.names.append(_field(thing, "name"))
            marks.boxes.append(_bounds((x0, x1), (y0, y1)))
        return _bounded(marks)


def is_coco(file: Path) -> bool:
    """Tell COCO from other JSON by how it starts."""
    with _parsing(file, "COCO"), file.open("rb") as stream:
        start = stream.read(1 << 16).replace(b"\0", b"")
    return bool(re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start))


def read_coco(file: Path) -> dict[str, Marks]:
    """Give each picture's boxes by its file's name. A crowd is no one thing, and is left out."""
    with _parsing(file, "COCO"):
        content = json.loads(_text(file, LARGEST_COCO))
        names = {str(each["id"]): str(each["name"]).strip() for each in content["categories"]}
        pictures = {
            str(each["id"]): Marks([], [], _size(each.get("width"), each.get("height")))
            for each in content["images"]
        }
        if len(pictures) < len(content["images"]):
            raise ValueError("two of its images have the same id")
        for each in content.get("annotations", ()):
            for key, known in (("image_id", pictures), ("category_id", names)):
                if str(each[key]) not in known:
                    raise ValueError(f"an annotation has the {key} {each[key]!r}, which is not listed")
            if not each.get("iscrowd"):
                x, y, width, height = map(float, each["bbox"])
                marks = pictures[str(each["image_id"])]
                marks.names.append(names[str(each["category_id"])])
                marks.boxes.append(_bounds((x, x + width), (y, y + height)))
        return {
            each["file_name"].replace("\\", "/"): _bounded(pictures[str(each["id"])])
            for each in content["images"]
        }


@contextmanager
def _parsing(file: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MoteError(f"cannot read {file}: {error.strerror}. Check its permissions.") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        SyntaxError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise MoteError(
            f"cannot read {file} as {kind}: {cause[:200]}. Correct it, or export it again."
        ) from error


def _bytes(file: Path, most: int) -> bytes:
    if file.stat().st_size > most:
        raise ValueError(f"it is larger than {most >> 20} MiB")
    return file.read_bytes()


def _text(file: Path, most: int = LARGEST_LABELS) -> str:
    data = _bytes(file, most)
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


def _field(element: ElementTree.Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text


def _size(width: Any, height: Any) -> tuple[float, float] | None:
    size = float(width or 0), float(height or 0)
    return size if all(1 <= side < 1e9 for side in size) else None


def _bounds(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def _bounded(marks: Marks) -> Marks:
    if len(marks.boxes) > MOST_BOXES:
        raise ValueError(f"a picture has more than {MOST_BOXES:,} boxes")
    if not all(marks.names):
        raise ValueError("a class has no name")
    return marks
