"""Pictures that wait to be taught. They lie in memory, and the store has a copy for the next start."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mote_edge.runtime.data.duplicates import SIDE, Signature, near_duplicates, photo_hash, signature
from mote_edge.runtime.data.images import kept_picture
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.stream.history import small_jpeg
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture

_MOST_BYTES = 32 << 20
_LOAD = "SELECT id, source, time, photo, signature, jpeg FROM waiting WHERE kind = ? ORDER BY rowid"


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

    @classmethod
    def of(cls, picture: Picture, preprocessing: Preprocessing, source: str = "the page") -> Held:
        seen = signature(preprocessing(picture))
        return cls(secrets.token_hex(8), source, time.time(), photo_hash(picture), seen, small_jpeg(picture))

    def photo(self) -> Photo:
        if (picture := kept_picture(self.jpeg)) is None:
            raise MoteError("a picture was damaged on the disk. Skip it, or take it again.")
        return Photo(picture, self.source, hash=self.hash)


def repeats(view: Signature, others: Sequence[Signature]) -> bool:
    return bool(others) and bool(near_duplicates(view, np.array(others)).any())


class HeldPictures:
    """One kind of them, oldest first. For any thread."""

    def __init__(self, model: SharedModel, kind: str, most: int) -> None:
        self._model, self._kind, self._most = model, kind, most
        self._held: dict[str, Held] = {}
        self._lock, self._loaded = threading.RLock(), False

    def all(self) -> dict[str, Held]:
        with self._lock:
            if not self._loaded and (serving := self._model.serving):
                with suppress(OSError, MoteError):
                    for *fields, seen, jpeg in serving.pipeline.store.database.rows(_LOAD, self._kind):
                        view = np.frombuffer(seen, np.uint8).reshape(SIDE, SIDE, 3)
                        self._held[fields[0]] = Held(fields[0], fields[1], fields[2], fields[3], view, jpeg)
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
            self._mirror("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?)", [row])
            self.unsave(dropped)

    def remove(self, names: Collection[str]) -> None:
        with self._lock:
            self._held = {name: held for name, held in self.all().items() if name not in names}
            self.unsave(names)

    def reload(self) -> None:
        """Take the store's in place of ours, as after a restore."""
        with self._lock:
            self._held, self._loaded = {}, False
            self.all()

    def unsave(self, names: Collection[str]) -> None:
        """Delete some from the disk alone."""
        self._mirror("DELETE FROM waiting WHERE id = ? AND kind = ?", [(name, self._kind) for name in names])

    def _mirror(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        """On a full disk, or where no picture may be kept, they wait in memory all the same."""
        if serving := self._model.serving:
            store = serving.pipeline.store
            with suppress(OSError, MoteError):
                if not store.fault and store.setting("keeps_pictures") != 0:
                    store.database.execute(statement, rows)
