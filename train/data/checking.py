"""Trying every photo and video once, before training starts."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.capture.saving import RUN_NAME
from mote_edge.runtime.media.duplicates import SIDE, Signature, signature
from mote_edge.runtime.media.folders import ClassFolders, PhotoReader
from mote_edge.runtime.media.images import as_jpeg, read_image, shrink
from mote_edge.runtime.media.videos import is_video
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.system.wording import some
from mote_edge.train.data.scratch import scratch_folder

_FRAME_SIDE = 1080  # above the largest --size
_SEEN: dict[Path, tuple[bytes, Path]] = {}
"""Each checked photo's signature, and the file that it came from."""


@dataclass(frozen=True)
class CheckedPhotos:
    classes: ClassFolders
    """The readable photos. A video's frames are files in the scratch folder."""
    signatures: Signature
    """A row for each photo, class after class."""
    videos: dict[Path, Path]
    """The video that each frame came from."""

    @property
    def paths(self) -> list[Path]:
        return [path for paths in self.classes.values() for path in paths]

    def origin(self, photo: Path) -> Path:
        """Give the file that the user knows."""
        return self.videos.get(photo, photo)

    def take(self, photo: Path) -> Path:
        """Name what a photo was shot with: a video, a run of `capture`, or a Live Photo's two files."""
        origin = self.origin(photo)
        run = RUN_NAME.match(origin.stem)
        return origin.with_name(run[0] if run else origin.stem)


def check_photos(classes: ClassFolders, folder: Path, *, allow_empty: bool = False) -> CheckedPhotos:
    """Decode what was found in `folder`, and keep what can be read."""
    reader = PhotoReader(videos=True)
    readable: ClassFolders = {name: [] for name in classes}
    with progress(f"checking {folder}", sum(map(len, classes.values()))) as advance:
        for name, files in classes.items():
            for file in files:
                for photo, picture in _photos_of(file, reader):
                    readable[name].append(photo)
                    _SEEN[photo] = signature(picture).tobytes(), file
                advance(1)
    reader.report()
    empty = [name for name, paths in readable.items() if not paths]
    if empty and not allow_empty:
        raise MoteError(
            f"{folder} has no readable photo for {some(empty)}. Put photos (JPEG, PNG, WebP, HEIC "
            "and the like) or a video in each class's folder, or take the folder away."
        )
    return recall(readable)


def recall(classes: ClassFolders) -> CheckedPhotos:
    """Give what checking found of any choice of its photos. Only those never checked are decoded."""
    paths = [path for photos in classes.values() for path in photos]
    for path in paths:
        if path not in _SEEN:
            _SEEN[path] = signature(read_image(path)).tobytes(), path
    signatures = np.frombuffer(b"".join(_SEEN[path][0] for path in paths), np.uint8)
    videos = {path: _SEEN[path][1] for path in paths if _SEEN[path][1] != path}
    return CheckedPhotos(classes, signatures.reshape(-1, SIDE, SIDE, 3), videos)


def _photos_of(file: Path, reader: PhotoReader) -> Iterator[tuple[Path, Picture]]:
    if not is_video(file):
        yield from reader.read([file])
        return
    try:
        frames = Path(tempfile.mkdtemp(prefix="frames-", dir=scratch_folder()))
        for index, (_, picture) in enumerate(reader.read([file])):
            photo = frames / f"{index}.jpg"
            photo.write_bytes(as_jpeg(shrink(picture, _FRAME_SIDE)))
            yield photo, picture
    except OSError as error:
        raise MoteError(
            f"cannot keep the frames of {file} in a temporary folder: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from error
