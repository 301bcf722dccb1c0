"""Choosing the tokens that stand for a lesson's good photos."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mote_edge.runtime.data.teaching_photos import spread
from mote_edge.runtime.heads.inspect.bank import Bank, farthest_first, score_of
from mote_edge.runtime.heads.inspect.summaries import ODDEST
from mote_edge.runtime.heads.inspect.surface import Surface, turned
from mote_edge.runtime.system.types import Floats, Picture

_TOKENS, _TOKENS_A_VIEW = 6000, 384
"""For each tile along a part: of a lesson, and at most of one view."""
_VIEWS, _MOST_TURNS = 40, 7
_TRIED_TURNS = (90, 135, 225, 270)
_AS_ALIKE = 1.1
_GOLDEN = 0.618


class Learner:
    def __init__(self, surface: Surface, tiles: int, advance: Callable[[int], object]) -> None:
        self._surface, self._tiles, self._advance = surface, tiles, advance

    def defect(self, picture: Picture) -> Floats:
        """Keep its most unlike tokens. The defect is among them, wherever it lies."""
        tokens = self._tokens(picture)
        self._advance(1)
        return farthest_first(tokens, np.full(len(tokens), np.inf), _TOKENS_A_VIEW * self._tiles)

    def good(self, pictures: Sequence[Picture]) -> tuple[list[Floats], bool]:
        """Give each photo's tokens, and whether the part may lie at any angle."""
        upright, kept = list[Floats](), list[Floats]()
        for picture in pictures:
            upright.append((tokens := self._tokens(picture)).astype(np.float16))
            kept.append(self._new(tokens, kept, len(pictures)))
            self._advance(1)
        if any_angle := len(pictures) > 1 and self._lies_at_any_angle(pictures, upright, bank_of(kept)):
            turns = min(max(1, _VIEWS // len(pictures)), _MOST_TURNS)
            for photo, picture in enumerate(pictures):
                for turn in range(1, turns + 1):  # each photo at angles of its own
                    degrees = 360 * (turn + photo * _GOLDEN % 1 - 0.5) / (turns + 1)
                    new = self._new(self._tokens(turned(picture, degrees)), kept, len(pictures) * turns)
                    kept[photo] = np.vstack([kept[photo], new])
        if len(pictures) > 1:
            bank = bank_of(kept)
            for photo, tokens in enumerate(each.astype(np.float32) for each in upright):
                oddest = np.argsort(-bank.distances(tokens, np.inf, photo))[:ODDEST]
                kept[photo] = np.vstack([tokens[oddest], kept[photo]])
        return kept, any_angle

    def _tokens(self, picture: Picture) -> Floats:
        grid = self._surface.tokens(picture)
        return grid.reshape(-1, grid.shape[-1])

    def _new(self, tokens: Floats, kept: Sequence[Floats], views: int) -> Floats:
        """Give one view's share of the bank: the tokens that are least like those in it."""
        distances = bank_of(kept).distances(tokens) if kept else np.full(len(tokens), np.inf)
        return farthest_first(tokens, distances, self._tiles * min(_TOKENS // views, _TOKENS_A_VIEW))

    def _lies_at_any_angle(self, pictures: Sequence[Picture], upright: Sequence[Floats], bank: Bank) -> bool:
        """It does if a photo is as like the others when it is turned as when it is not."""
        ratios = []
        for photo, degrees in zip(
            spread(range(len(pictures)), len(_TRIED_TURNS)), _TRIED_TURNS, strict=False
        ):
            views = upright[photo].astype(np.float32), self._tokens(turned(pictures[photo], degrees))
            before, after = (score_of(bank.distances(each, np.inf, photo)) for each in views)
            ratios.append(after / max(before, 1e-6))
        return bool(np.median(ratios) < _AS_ALIKE)


def bank_of(photos: Sequence[Floats]) -> Bank:
    return Bank(np.vstack(photos), np.repeat(np.arange(len(photos)), list(map(len, photos))))
