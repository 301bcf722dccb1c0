"""Keeping the frames that the model did not know, for the next task."""

import re
from collections import deque
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from mote_edge.runtime.data.duplicates import SeenViews
from mote_edge.runtime.data.images import WHOLE_MARK, as_jpeg, read_image
from mote_edge.runtime.data.resizing import Whole
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from mote_edge.runtime.integrations.video import require_space, require_writable
from mote_edge.runtime.stream.output import Labelled, Output, SentPicture
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.system.errors import UnreadableImageError
from mote_edge.runtime.system.types import Picture

_OURS = re.compile(rf"unknown-\d{{8}}-\d{{6}}-\d{{6}}Z({re.escape(WHOLE_MARK)})?\.jpg")
_REMEMBERED = 2000
_RECALLED = 100
"""How many of an earlier run's photos are read again, so that a restart does not repeat them."""
_PAUSE_S = 0.25
_ROOM = 8
_BLOCK = 4096


class UnknownFrames(Output):
    """Saves unknown pictures. Past the quota it deletes the oldest, but none that was moved or renamed."""

    def __init__(self, folder: Path, quota: int, *, live: bool) -> None:
        require_writable(folder)
        self.name, self._folder, self._quota = str(folder), folder, quota
        self._kept: deque[tuple[str, int]] = deque()
        self._used = 0
        self._listed = -1
        self._list()
        self._seen = SeenViews(_REMEMBERED)
        for name, _ in list(self._kept)[-_RECALLED:]:
            with suppress(UnreadableImageError):
                self._seen.add(read_image(folder / name))
        self._resume: dict[tuple[str, str | None], float] = {}
        self._relay = Relay(self._consider, _ROOM if live else None)

    def write(self, labelled: Labelled) -> None:
        if labelled.prediction.state != "unknown":  # still ones too: they are the sharp ones
            return
        frame = labelled.frame
        if frame.fps is None:  # a camera's next frames show the same, and its storage wears
            if frame.clock < self._resume.get((labelled.source, labelled.region), 0):
                return
            self._resume[labelled.source, labelled.region] = frame.clock + _PAUSE_S
        self._relay.put((frame.region, frame.time))

    def write_sent(self, sent: SentPicture) -> None:
        if sent.prediction.state == "unknown":
            self._relay.put((sent.picture, sent.time))

    def poll(self) -> str | None:
        return self._relay.poll()

    def close(self) -> None:
        self._relay.close()

    def _consider(self, taken: tuple[Picture, float]) -> None:
        picture, when = taken
        self._folder.mkdir(parents=True, exist_ok=True)  # it may have been taken away to be sorted
        require_space(self._folder)
        if self._seen.repeats(picture) or sharpness(picture) < BLURRED:
            return
        data = as_jpeg(picture)
        self._make_room(_on_disk(len(data)))
        moment = datetime.fromtimestamp(when, timezone.utc)
        mark = WHOLE_MARK * isinstance(picture, Whole)
        while (self._folder / (name := f"unknown-{moment:%Y%m%d-%H%M%S-%f}Z{mark}.jpg")).exists():
            moment += timedelta(microseconds=1)  # the regions of one frame have one time
        partial = self._folder / ".unknown.part"
        try:
            partial.write_bytes(data)
            partial.replace(self._folder / name)
        finally:
            partial.unlink(missing_ok=True)
        self._kept.append((name, _on_disk(len(data))))
        self._used += _on_disk(len(data))
        self._seen.add(picture)
        self._listed = self._folder.stat().st_mtime_ns

    def _make_room(self, size: int) -> None:
        if size > self._quota:
            raise OSError("one frame is larger than --save-quota")
        if self._folder.stat().st_mtime_ns != self._listed:  # someone has been sorting
            self._list()
        while self._used + size > self._quota:
            name, freed = self._kept.popleft()
            self._used -= freed
            (self._folder / name).unlink(missing_ok=True)

    def _list(self) -> None:
        self._listed = self._folder.stat().st_mtime_ns
        ours = sorted(path for path in self._folder.iterdir() if _OURS.fullmatch(path.name))
        self._kept.clear()
        for path in ours:
            with suppress(FileNotFoundError):  # it has just been moved
                self._kept.append((path.name, _on_disk(path.stat().st_size)))
        self._used = sum(size for _, size in self._kept)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
