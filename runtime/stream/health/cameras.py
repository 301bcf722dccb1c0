"""Watching a stream's cameras and videos for faults of the picture."""

import math
from collections import deque
from collections.abc import Collection

from mote_edge.runtime.stream.health.camera import CAUSES, EVERY_S, CameraWatch
from mote_edge.runtime.stream.health.problems import CAMERA_PROBLEMS, Problems
from mote_edge.runtime.stream.record.record import Record
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.sources.source import Frame

_FIRST_SAVE_S, _SAVE_EVERY_S = 60, 1800


class Cameras:
    """For the loop's thread. A camera's past is kept in the record, and a video has only its own."""

    def __init__(self, problems: Problems, record: Record, accepted: deque[str]) -> None:
        """Any thread may append a source's name to `accepted`, to make its present picture the normal one."""
        self._problems, self._record, self._accepted = problems, record, accepted
        self._watches: dict[Feed, CameraWatch] = {}
        self._looks_at: dict[Feed, float] = {}
        self._saves_at: dict[Feed, float] = {}

    def see(self, feed: Feed, frame: Frame) -> None:
        due = self._looks_at.get(feed, -math.inf)
        if frame.file or frame.clock < due:  # photos have no view in common
            return
        self._looks_at[feed] = max(due + EVERY_S, frame.clock + EVERY_S / 2)
        if feed not in self._watches:
            self._watches[feed] = CameraWatch(self._record.kept.get(_key(feed)) if feed.source.live else None)
            self._saves_at[feed] = frame.clock + _FIRST_SAVE_S
        watch = self._watches[feed]
        while feed.name in self._accepted:
            self._accepted.remove(feed.name)
            watch.accept()
        watch.see(frame.picture)
        for problem in sorted(CAMERA_PROBLEMS, key=lambda each: each == watch.problem):
            self._problems.note(problem, CAUSES[problem] if problem == watch.problem else None, feed.name)
        if frame.clock >= self._saves_at[feed]:
            self._saves_at[feed] = frame.clock + _SAVE_EVERY_S
            self.save()

    def keep_only(self, feeds: Collection[Feed]) -> None:
        for kept in (self._watches, self._looks_at, self._saves_at):
            for feed in set(kept) - set(feeds):
                del kept[feed]

    def save(self) -> None:
        for feed, watch in self._watches.items():
            if feed.source.live and self._record.settings.folder:
                self._record.keep(_key(feed), watch.saved())


def _key(feed: Feed) -> str:
    return f"past of {feed.name!a}"
