"""Pictures that wait in memory to be taught."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.data.duplicates import Signature, near_duplicates, signature
from mote_edge.runtime.data.images import decode_image
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.stream.history import small_jpeg
from mote_edge.runtime.system.types import Picture

_MOST_PICTURES = 500
_MOST_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class Held:
    id: str
    jpeg: bytes
    signature: Signature
    """Of the part that the model sees, so that a change beside it makes no new view."""

    @classmethod
    def of(cls, picture: Picture, preprocessing: Preprocessing) -> "Held":
        return cls(secrets.token_hex(8), small_jpeg(picture), signature(preprocessing(picture)))

    def picture(self) -> Picture:
        return decode_image(self.jpeg, Path(self.id))


def repeats(view: Signature, others: Sequence[Signature]) -> bool:
    return bool(others) and bool(near_duplicates(view, np.array(others)).any())


class HeldPictures:
    """For any thread. Those that were used longest ago give way."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, Held] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, held: Held) -> None:
        with self._lock:
            self._held[held.id] = held
            self._held.move_to_end(held.id)
            while (
                len(self._held) > _MOST_PICTURES
                or sum(len(each.jpeg) for each in self._held.values()) > _MOST_BYTES
            ):
                self._held.popitem(last=False)

    def get(self, name: str) -> Held | None:
        return self._held.get(name)
