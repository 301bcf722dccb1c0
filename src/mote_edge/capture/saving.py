"""Adding photos to a class's folder."""

import itertools
import time
from pathlib import Path

from mote_edge.runtime.data.duplicates import SeenViews
from mote_edge.runtime.data.folders import PhotoReader, find_photos
from mote_edge.runtime.data.images import WHOLE_MARK, as_jpeg
from mote_edge.runtime.data.resizing import Whole
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Picture


class PhotoSaver:
    """Saves only views that the folder lacks, and replaces no file. The folder is made for the first."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.added = 0
        self._run = time.strftime("capture-%Y%m%d-%H%M%S")
        self._numbers = itertools.count(1)
        self._seen = SeenViews()
        photos = find_photos(folder) if folder.exists() else []
        self.found = len(photos)
        with progress(f"looking through {folder}", len(photos)) as advance:
            for _, picture in PhotoReader().read(photos):
                self._seen.add(picture)
                advance(1)

    def add_if_new(self, picture: Picture) -> bool:
        if not self._seen.add_if_new(picture):
            return False
        try:
            self._save(as_jpeg(picture), WHOLE_MARK * isinstance(picture, Whole) + ".jpg")
        except OSError as error:
            raise MoteError(
                f"cannot save a photo in {self.folder}: {error.strerror}. Give --out a folder that has room "
                "and can be written to." + " The photos so far are kept." * bool(self.added)
            ) from error
        return True

    def _save(self, data: bytes, ending: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for number in self._numbers:
            path = self.folder / f"{self._run}-{number:04}{ending}"
            try:
                with path.open("xb") as file:
                    file.write(data)
            except FileExistsError:
                continue
            except BaseException:  # neither a full disk nor Ctrl-C leaves half a photo
                path.unlink(missing_ok=True)
                raise
            self.added += 1
            return
