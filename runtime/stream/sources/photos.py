"""Photos as a source."""

import time
from collections.abc import Generator
from pathlib import Path

from mote_edge.runtime.data.archives import as_given, is_zip
from mote_edge.runtime.data.folders import PhotoReader, find_photos
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.system.errors import MoteError

_FPS = 10.0


class PhotoSource:
    """One photo, or all in a folder and its sub-folders, as the frames of a film."""

    live = False

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._paths = find_photos(path) if path.is_dir() or is_zip(path) else [path]
        self._reader = PhotoReader()
        if not self._paths:
            raise MoteError(f"{path} has no photos. Give --source a folder of photos, a video or a camera.")

    def frames(self) -> Generator[Frame]:
        for index, (path, picture) in enumerate(self._reader.read(self._paths)):
            yield Frame(index, time.time(), picture, index / _FPS, _FPS, Path(as_given(path)))
        if self._reader.skipped == len(self._paths):
            raise MoteError(f"no photo in {self.name} could be read. Give --source whole image files.")

    def close(self) -> None:
        self._reader.report()
