"""What is kept of a product's photos: some tokens of each, and no pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mote_edge.runtime.classes.examples import digest
from mote_edge.runtime.heads.inspect.bank import Bank
from mote_edge.runtime.heads.inspect.surface import MOST_TILES
from mote_edge.runtime.system.types import Arrays, Floats, Integers, Mask

RECIPE = 1
"""Raise it when the same photos would give other tokens."""
USUAL_SENSITIVITY = 50
_MOST_TOKENS = 16_000
"""For each tile along a part. Past it, every photo gives up its least useful ones."""
_LEVELS = 127
PHOTO = np.dtype(
    [("key", "i8"), ("defect", "?"), ("thing", "?"), ("tiles", "i8"), ("turned", "?"), ("alone", "?")]
)


@dataclass(frozen=True)
class Kept:
    """The summary of a lesson, or of several."""

    network: Floats
    """What the CNN gives for the bundle's probes. Another network's tokens cannot be compared with these."""
    photos: Arrays
    """A value for each photo, by the names in `PHOTO`. A `thing` was cut out by its box.

    One that was `alone` in its lesson had no others to show which of its tokens are the oddest.
    """
    tokens: Integers
    """Photo after photo. Each photo's begin with its oddest, and go on from the most useful to the least."""
    counts: Integers
    """Of each photo's tokens."""
    sensitivity: tuple[int, int] = field(default=(0, USUAL_SENSITIVITY))
    """How many times it has been set, and to what."""

    @classmethod
    def of(cls, network: Floats, photos: Sequence[tuple[object, ...]], tokens: Sequence[Floats]) -> Kept:
        rows, every = np.array(photos, PHOTO), np.vstack([np.empty((0, network.shape[-1])), *tokens])
        columns = {name: rows[name].copy() for name in PHOTO.names or ()}
        counts = np.array(list(map(len, tokens)), np.int64)
        return cls(network, columns, np.rint(every * _LEVELS).astype(np.int8), counts)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Kept:
        """Raises `KeyError`, `TypeError` or `ValueError` for arrays that are no summary."""
        photos = {name: arrays[f"photos.{name}"].astype(PHOTO[name]) for name in PHOTO.names or ()}
        times, level = map(int, arrays["sensitivity"])
        network, tokens, counts = arrays["network"], arrays["tokens"], arrays["counts"].astype(np.int64)
        if not (
            all(each.shape == (len(counts),) for each in (counts, *photos.values()))
            and network.ndim == 2
            and tokens.dtype == np.int8
            and tokens.shape == (counts.sum(), network.shape[-1])
            and (counts > 0).all()
            and np.isin(photos["tiles"], range(1, MOST_TILES + 1)).all()
            and 0 <= level <= 100
        ):
            raise ValueError("its tokens do not fit its photos")
        return cls(network, photos, tokens, counts, (times, level))

    def to_arrays(self) -> Arrays:
        own = {"network": self.network, "tokens": self.tokens, "counts": self.counts}
        photos = {f"photos.{name}": each for name, each in self.photos.items()}
        return own | photos | {"sensitivity": np.array(self.sensitivity), "tokens.recipe": np.array([RECIPE])}

    @classmethod
    def join(cls, parts: Sequence[Kept]) -> Kept:
        """A photo that several have counts once, as the last of them has it."""
        photos = {name: np.concatenate([each.photos[name] for each in parts]) for name in parts[0].photos}
        tokens, counts = (np.concatenate([getattr(e, name) for e in parts]) for name in ("tokens", "counts"))
        every = cls(parts[0].network, photos, tokens, counts, max(each.sensitivity for each in parts))
        last = {key: at for at, key in enumerate(zip(photos["key"], photos["thing"], strict=True))}
        return every.only(np.isin(np.arange(len(counts)), list(last.values())))._thinned()

    def is_from(self, network: Floats) -> bool:
        return self.network.shape == network.shape and np.allclose(self.network, network, atol=1e-3)

    def only(self, chosen: Mask) -> Kept:
        photos = {name: each[chosen] for name, each in self.photos.items()}
        tokens = self.tokens[np.repeat(chosen, self.counts)]
        return replace(self, photos=photos, tokens=tokens, counts=self.counts[chosen])

    def bank(self) -> Bank:
        return Bank(self.tokens, np.repeat(np.arange(len(self.counts)), self.counts), 1 / _LEVELS)

    def by_photo(self) -> list[Floats]:
        return [*np.split(self.tokens.astype(np.float32) / _LEVELS, np.cumsum(self.counts))[:-1]]

    def _thinned(self) -> Kept:
        if len(self.tokens) <= (room := _MOST_TOKENS * int(self.photos["tiles"].max(initial=1))):
            return self
        counts = np.minimum(self.counts, max(ODDEST, room // len(self.counts)))
        ranks = np.arange(len(self.tokens)) - np.repeat(np.cumsum(self.counts) - self.counts, self.counts)
        counts = np.where(self.photos["defect"], self.counts, counts)
        return replace(self, tokens=self.tokens[ranks < np.repeat(counts, self.counts)], counts=counts)


ODDEST = 12
"""So many of a good photo's tokens are kept to give its score once it is left out."""


def key_of(example_key: str) -> int:
    return int(digest([example_key])[:15], 16)
