"""Pictures that wait to be taught. They lie in memory, and the store has a copy for the next start."""

from __future__ import annotations

import json
import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.data.duplicates import SIDE, Signature, near_duplicates, photo_hash, signature
from mote_edge.runtime.data.images import as_jpeg, kept_picture
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture

_MOST_BYTES = 32 << 20
_SHORT_SIDE = 448
_LOAD = "SELECT id, source, time, photo, signature, jpeg, claim FROM waiting WHERE kind = ? ORDER BY rowid"


class Claim(NamedTuple):
    """What feedback says that a picture shows, and how the device had answered."""

    label: str
    offers: Sequence[str]
    """The best classes, in order."""
    answered: bool
    """Whether the answer was other than unknown, before any threshold for a precision."""
    sure: bool
    new: bool
    """Whether the label was no class's."""
    suspect: bool = False
    """Whether it came in a run of sales that look like another class. Only an operator can then settle it."""

    @property
    def mismatch(self) -> bool:
        return self.sure and self.offers[0] != self.label


@dataclass(frozen=True, eq=False)
class Held:
    id: str
    source: str
    time: float
    hash: str
    """Of the original picture."""
    signature: Signature
    """Of the part that the model sees, so that a change beside it makes no new view."""
    jpeg: bytes
    claim: Claim | None = None
    """Only for a sale, whose `source` is its till."""

    @classmethod
    def of(
        cls, picture: Picture, preprocessing: Preprocessing, source: str = "the page", jpeg: bytes = b""
    ) -> Held:
        seen = signature(preprocessing(picture))
        return cls(
            secrets.token_hex(8), source, time.time(), photo_hash(picture), seen, jpeg or small_jpeg(picture)
        )

    def photo(self) -> Photo:
        if (picture := kept_picture(self.jpeg)) is None:
            raise MoteError("a picture was damaged on the disk. Skip it, or take it again.")
        return Photo(picture, self.source, hash=self.hash)


def small_jpeg(picture: Picture, quality: int = 95) -> bytes:
    return as_jpeg(shrink(picture, _SHORT_SIDE).view(type(picture)), quality)


def repeats(view: Signature, others: Sequence[Signature]) -> bool:
    return bool(others) and bool(near_duplicates(view, np.array(others)).any())


class HeldPictures:
    """One kind of them, oldest first. For any thread."""

    def __init__(self, store: Callable[[], ExampleStore | None], kind: str, most: int) -> None:
        """`store` gives the device's present one, once there is one."""
        self._store, self._kind, self._most = store, kind, most
        self._held: dict[str, Held] = {}
        self._lock, self._loaded = threading.RLock(), False

    def all(self) -> dict[str, Held]:
        with self._lock:
            if not self._loaded and (store := self._store()):
                with suppress(OSError, MoteError):
                    for name, source, when, photo, seen, jpeg, claim in store.database.rows(
                        _LOAD, self._kind
                    ):
                        view = np.frombuffer(seen, np.uint8).reshape(SIDE, SIDE, 3)
                        claimed = claim and Claim(*json.loads(claim))
                        self._held[name] = Held(name, source, when, photo, view, jpeg, claimed)
                self._loaded = True
            return self._held

    def get(self, name: str) -> Held | None:
        return (self._held if self._loaded else self.all()).get(name)

    def add(self, held: Held, least_missed: Callable[[list[Held]], Held] = lambda every: every[0]) -> None:
        """Past the limits, pictures give way: by default the oldest."""
        with self._lock:
            every, dropped = {**self.all(), held.id: held}, []
            while len(every) > self._most or sum(len(each.jpeg) for each in every.values()) > _MOST_BYTES:
                dropped.append(every.pop(least_missed(list(every.values())).id).id)
            self._held = every
            row = held.id, self._kind, held.source, held.time, held.hash, held.signature.tobytes(), held.jpeg
            self._mirror(
                "REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(*row, held.claim and json.dumps(held.claim))],
            )
            self.unsave(dropped)

    def remove(self, names: Collection[str]) -> None:
        with self._lock:
            self._held = {name: held for name, held in self.all().items() if name not in names}
            self.unsave(names)

    def reload(self) -> None:
        """Take the store's in place of ours, as after a restore."""
        with self._lock:
            self._loaded, self._held = False, {}
            self.all()

    def unsave(self, names: Collection[str]) -> None:
        """Delete some from the disk alone."""
        self._mirror("DELETE FROM waiting WHERE id = ? AND kind = ?", [(name, self._kind) for name in names])

    def _mirror(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        """On a full disk, or where no picture may be kept, they wait in memory all the same."""
        if store := self._store():
            with suppress(OSError, MoteError):
                if not store.fault and store.setting("keeps_pictures") != 0:
                    store.database.execute(statement, rows)
