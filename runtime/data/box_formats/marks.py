"""What every reader of box files gives, and the parsing that they share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mote_edge.runtime.data.names import clean_name
from mote_edge.runtime.system.errors import MoteError

LARGEST_JSON = 512 << 20
LARGEST_TEXT = 4 << 20
MOST_BOXES = 5000
"""In one picture."""

Corners = tuple[float, float, float, float]


@dataclass
class Marks:
    """One picture's boxes, as a file has them."""

    size: tuple[float, float] | None = None
    """The width and height that the file states, if any."""
    upright: bool = False
    """Whether the tool is known to turn a photo by its EXIF before anyone draws on it."""
    names: list[str] = field(default_factory=list)
    boxes: list[Corners] = field(default_factory=list)
    relative: list[bool] = field(default_factory=list)
    """For each box, whether its corners are shares of the picture's sides, rather than pixels."""
    crowds: list[Corners] = field(default_factory=list)
    """Regions, in pixels, that hold things which were not boxed one by one."""

    def add(self, name: str, box: Corners, *, relative: bool = False) -> None:
        if len(self.boxes) >= MOST_BOXES:
            raise ValueError(f"a picture has more than {MOST_BOXES:,} boxes")
        if not name.strip():
            raise ValueError("a class has no name")
        self.names.append(clean_name(name.strip()))
        self.boxes.append(box)
        self.relative.append(relative)


@contextmanager
def parsing(file: Path, kind: str) -> Iterator[None]:
    """Turn whatever a bad file raises into an error that names the file and the cause."""
    try:
        yield
    except OSError as error:
        raise MoteError(f"cannot read {file}: {error.strerror}. Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise MoteError(
            f"cannot read {file}: its text is not UTF-8. Open it in an editor, and save it as UTF-8."
        ) from error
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


def read_bytes(file: Path, most: int = LARGEST_TEXT) -> bytes:
    if file.stat().st_size > most:
        raise ValueError(f"it is larger than {most >> 20} MiB")
    return file.read_bytes()


def read_text(file: Path, most: int = LARGEST_TEXT) -> str:
    data = read_bytes(file, most)
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


def number(value: Any) -> float:
    """Read a number, or its text with a decimal point or comma."""
    return float(value.replace(",", ".") if isinstance(value, str) else value)


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    size = number(width or 0), number(height or 0)
    return size if all(1 <= side < 1e9 for side in size) else None


def is_true(flag: Any) -> bool:
    """Read a flag that tools write as a number, a boolean or text."""
    return str(flag).strip().lower() in ("1", "1.0", "true")


def bounds(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def turned(box: Corners, rotation: Any) -> Corners:
    """Give the bounds of a box that CVAT's `rotation`, in degrees, turns about its centre."""
    try:
        degrees = number(rotation)
    except (TypeError, ValueError):  # there is none, or it is the user's own attribute of that name
        return box
    x0, y0, x1, y1 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    wider = ((x1 - x0) * (cos - 1) + (y1 - y0) * sin) / 2
    taller = ((y1 - y0) * (cos - 1) + (x1 - x0) * sin) / 2
    return x0 - wider, y0 - taller, x1 + wider, y1 + taller
