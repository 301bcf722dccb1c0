"""One entry of the record: an event or a posted picture, with its answer and what it really was."""

from __future__ import annotations

import json
import re
import secrets
import sqlite3
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mote_edge.runtime.device.held import small_jpeg
from mote_edge.runtime.stream.output import as_utf_8
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Json, Picture

POSTED = "picture_posted"
"""In place of an event's kind, for a picture that was sent to be labelled. No output is told of it."""
_QUALITY = 85


class Truth(NamedTuple):
    """What an entry's picture really showed."""

    label: str = ""
    till: str = ""
    """The till whose feedback said so. Without one it is an operator's word, and counts in no accuracy."""
    place: int = 0
    """Among the classes that were offered, from 1. 0 if it was none of them."""
    slip: bool = False
    """Whether it is likely to be a wrong key: a sure answer did not even offer that class."""


class Place(NamedTuple):
    """Where a picture lies in the picture files."""

    file: int = 0
    start: int = 0
    size: int = 0


@dataclass(eq=False)
class Entry:
    number: int
    event: Event
    camera: str = ""
    """A view's name, or else the event's source."""
    top: list[tuple[str, float]] = field(default_factory=list)
    shift: int = 0
    """The shift in which it was counted, if it was."""
    picture: Picture | bytes | None = None
    """While it is in memory."""
    place: Place = field(default_factory=Place)
    truth: Truth = field(default_factory=Truth)
    sure: bool = False
    verdict: str = ""
    """"pass" or "reject", if it is an inspected part."""

    @classmethod
    def of_row(cls, row: sqlite3.Row) -> Entry:
        top = [(label, confidence) for label, confidence in json.loads(row["top"])]
        truth = Truth(row["truth"], row["till"], row["place"], bool(row["slip"]))
        place = Place(row["file"], row["start"], row["size"])
        event, sure = json.loads(row["fields"]), bool(row["sure"])
        return cls(
            row["number"], event, row["camera"], top, row["shift"], None, place, truth, sure, row["verdict"]
        )

    def row(self) -> tuple[Any, ...]:
        """Give the values of the `entries` table. An item's own picture is left out of its fields."""
        event = {name: value for name, value in self.event.items() if name != "picture"}
        source, *answer = (event.get(name) or "" for name in ("source", "label", "state", "direction"))
        top = [(label, round(confidence, 4)) for label, confidence in self.top]
        return (
            *(self.number, event.get("sequence"), event["time"], event.get("confidence"), event["event"]),
            *(as_utf_8(self.camera), as_utf_8(source), *answer, self.shift),
            *(self.best, self.sure, *self.truth, self.verdict),
            *(json.dumps(each, separators=(",", ":")) for each in (top, event)),
            *self.place,
        )

    @property
    def best(self) -> str:
        return self.top[0][0] if self.top else ""

    @property
    def outcome(self) -> str | None:
        """Right, wrong or mismatch once its truth is known, and its answer's state until then."""
        if not self.truth.label:
            return self.event.get("state")
        if self.truth.place == 1:
            return "right"
        return "mismatch" if self.sure and self.truth.till else "wrong"

    def jpeg(self) -> bytes | None:
        """Compress the picture in memory, if it has one. A region reads back as a region."""
        if (picture := self.picture) is not None and not isinstance(picture, bytes):
            picture = self.picture = small_jpeg(picture, _QUALITY)
        return picture

    def as_json(self) -> Json:
        top = {"top": [{"label": label, "confidence": confidence} for label, confidence in self.top]}
        return {
            **(top if self.top else {}),
            **self.event,
            "number": self.number,
            "camera": self.camera or None,
            "shift": self.shift or None,
            "outcome": self.outcome,
            "verdict": self.verdict or None,
            "truth": self.truth.label or self.event.get("truth"),
            "till": self.truth.till or self.event.get("till"),
        }


def new_id(number: int) -> str:
    """Give a UUID that ends in an entry's number, so that finding the entry needs no index."""
    return str(uuid.UUID(f"{secrets.token_hex(10)}{number:012x}", version=4))


def number_in(name: str) -> int | None:
    return int(name[-12:], 16) if re.fullmatch(r"[0-9a-f-]{24}[0-9a-f]{12}", name) else None
