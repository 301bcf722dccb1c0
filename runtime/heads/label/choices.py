"""What one device may decide otherwise than its bundle."""

import csv
import difflib
import logging
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mote_edge.runtime.classes.catalogue import KnownClass, columns_by_name
from mote_edge.runtime.data.names import loosely
from mote_edge.runtime.heads.label.own_rule import OwnRule
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Mask
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choices:
    rule: OwnRule | None = None
    threshold: float | None = None
    """Below this confidence, a picture is unknown. None is the rule's own."""
    only: Sequence[str] | None = None
    """Each entry is a class's name, or several with commas between. Background classes need no entry."""
    exclude: Sequence[str] = ()
    strict: bool = True
    """Whether a listed name that the bundle lacks is an error, rather than a warning."""
    tiles: int | None = None
    """For finding: along a picture's long side. None is as the classes were taught."""

    def __post_init__(self) -> None:
        threshold: object = self.threshold
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise MoteError(f"the threshold is a confidence from 0 to 1, not {threshold!r}.")
        if self.only is not None:
            object.__setattr__(self, "only", _entries(self.only, "only"))
        object.__setattr__(self, "exclude", _entries(self.exclude or (), "exclude"))

    def in_range(self, classes: Sequence[KnownClass]) -> Mask:
        """Mark the classes that this device may answer."""
        background = np.array([known.background for known in classes])
        allowed = (
            np.ones_like(background) if self.only is None else self._listed(self.only, classes, "--only")
        )
        excluded = self._listed(self.exclude, classes, "--except")
        if self.only is not None and not any(map(str.strip, self.only)):
            raise MoteError("--only is empty, and would leave none of the classes. List at least one.")
        if self.only is None and not self.strict and excluded.all():  # the others have been forgotten
            log.warning("--except lists every class that is left, so it is not applied")
            return allowed
        if not (allowed & ~excluded).any():
            raise MoteError("--only and --except leave none of the bundle's classes. Leave at least one.")
        in_range: Mask = (allowed | background) & ~excluded
        return in_range

    def _listed(self, entries: Sequence[str], classes: Sequence[KnownClass], flag: str) -> Mask:
        columns = columns_by_name(classes)
        names = dict.fromkeys(name for entry in entries for name in _names_in(entry, columns))
        if missing := [name for name in names if name not in columns]:
            lacks = (
                f"{flag} lists {some([repr(name) for name in missing], 5)}, which the bundle does not know"
            )
            if self.strict:
                spelled = {loosely(known.name): known.name for known in classes}
                near = spelled[difflib.get_close_matches(loosely(missing[0]), spelled, 1, 0)[0]]
                raise MoteError(
                    f"{lacks}. Give class names, such as {near!r}, with commas between, or a file of them."
                )
            log.warning("%s", lacks)
        return np.isin(np.arange(len(classes)), [columns[name] for name in names if name in columns])


def _entries(given: Sequence[str], setting: str) -> tuple[str, ...]:
    entries = (given,) if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(given)
    if not all(isinstance(entry, str) for entry in entries):
        raise MoteError(f"`{setting}` is a list of class names, not {given!r}.")
    return tuple(unicodedata.normalize("NFC", str(entry)) for entry in entries)


def _names_in(entry: str, known: Mapping[str, int]) -> Iterator[str]:
    """Split each line at its commas, semicolons or tabs, unless it is a name. Quotes work as in CSV."""
    for line in entry.splitlines():
        if name := next((name for name in (line, line.strip()) if name in known), None):
            yield name
        elif not line.lstrip().startswith("#") and not line.startswith("sep="):  # Excel's note
            readings = (_cells(line, delimiter) for delimiter in ",;\t")
            yield from max(readings, key=lambda cells: (sum(cell in known for cell in cells), not cells))


def _cells(line: str, delimiter: str) -> list[str]:
    text = line[: csv.field_size_limit()].replace("\0", "\ufffd")  # which Python 3.10 cannot split
    return list(
        filter(None, map(str.strip, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])))
    )
