"""Letting jobs take turns, so that their ratios survive a noisy machine."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from mote_edge.runtime.system.progress import progress

_T = TypeVar("_T")


def in_turns(title: str, jobs: Sequence[Callable[[], _T]], turns: Sequence[int]) -> list[list[_T]]:
    """Call each job its number of times. One with fewer turns has them spread over the whole run."""
    results: list[list[_T]] = [[] for _ in jobs]
    rounds = max(turns)
    with progress(title, rounds) as advance:
        for round_ in range(rounds):
            for job, share, done in zip(jobs, turns, results, strict=True):
                if len(done) * rounds <= round_ * share:
                    done.append(job())
            advance(1)
    return results
