"""Choosing, from a source's frames, the ones that are worth training on."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mote_edge.capture.saving import PhotoSaver
from mote_edge.runtime.data.duplicates import same_view
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import describe_event
from mote_edge.runtime.system.types import Picture

log = logging.getLogger(__name__)

Outcome = Literal["waiting", "blurred", "repeated", "kept"]

_DWELL_S = 0.5  # how long a view that stays is given to come into focus


@dataclass(frozen=True)
class Plan:
    count: int
    seconds: float = math.inf
    """On the source's clock, from the end of the delay."""
    delay: float = 0.0
    """From the first frame, for the camera to find its exposure and the user to get ready."""
    interval: float = 0.0
    """At most one photo is kept for each stretch of this many seconds: the sharpest."""
    least_sharpness: float = BLURRED


class _Candidate(NamedTuple):
    picture: Picture
    sharpness: float
    since: float


def capture(feeds: Feeds, saver: PhotoSaver, plan: Plan) -> Iterator[Outcome]:
    """Fill the saver until the plan or the source ends, and tell what happens on the way."""
    held: _Candidate | None = None
    for frame, elapsed in _timed_frames(feeds, plan):
        if elapsed < 0:
            yield "waiting"
            continue
        picture = frame.region
        if held is not None and _is_settled(held, picture, elapsed, plan.interval):
            yield "kept" if saver.add_if_new(held.picture) else "repeated"
            held = None
        if saver.added >= plan.count:
            return
        sharp = sharpness(picture)
        if sharp < plan.least_sharpness:
            yield "blurred"
        elif held is None or sharp > held.sharpness:
            held = _Candidate(picture, sharp, elapsed if held is None else held.since)
    if held is not None:
        yield "kept" if saver.add_if_new(held.picture) else "repeated"


def _is_settled(held: _Candidate, latest: Picture, now: float, interval: float) -> bool:
    age = now - held.since
    return age >= interval and (age >= _DWELL_S or not same_view(held.picture, latest))


def _timed_frames(feeds: Feeds, plan: Plan) -> Iterator[tuple[Frame, float]]:
    """Give each frame with the seconds since the delay ended. A lost camera does not stop the clock."""
    start: float | None = None
    deadline = math.inf
    while not feeds.ended:
        events, frames = feeds.take(patience=0.2)
        for happened in events:
            if start is None:
                raise MoteError(f"{happened['source']} gives no frame: {happened['cause']}")
            log.warning("%s", describe_event(happened))
        for _, frame in frames:
            start = frame.clock + plan.delay if start is None else start
            if frame.clock - start >= plan.seconds:
                return
            if frame.fps is None:  # a video keeps its own time, even on a web server
                deadline = start + plan.seconds
            yield frame, frame.clock - start
        if time.monotonic() >= deadline:
            return
