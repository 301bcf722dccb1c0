"""From folders to checked photos: every photo and video is tried once, before training starts."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mote_edge.runtime.data.archives import as_given
from mote_edge.runtime.data.duplicates import photo_hash, signature
from mote_edge.runtime.data.folders import RUN_NAME, ClassFolders, PhotoReader
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.videos import is_video
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.scratch import scratch_folder
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.system.wording import some

_FRAME_SIDE = 1080  # above the largest --size


class Photo(NamedTuple):
    path: Path
    """A video's frames are files in the scratch folder."""
    origin: Path
    """The file that the user knows."""
    signature: bytes
    hash: str
    side: int
    """The longer one, in pixels."""

    @property
    def take(self) -> Path:
        """What it was shot with: a video, a run of `capture`, or a Live Photo's two files."""
        run = RUN_NAME.match(self.origin.stem)
        return self.origin.with_name(run[0] if run else self.origin.stem)


ClassPhotos = dict[str, list[Photo]]
"""Each class's readable photos, by its name."""


def check_photos(classes: ClassFolders, folder: Path, *, allow_empty: bool = False) -> ClassPhotos:
    """Decode what was found in `folder`, and keep what can be read."""
    reader, folder = PhotoReader(videos=True), Path(as_given(folder))
    readable: ClassPhotos = {name: [] for name in classes}
    with progress(f"checking {folder}", sum(map(len, classes.values()))) as advance:
        for name, files in classes.items():
            for file in files:
                found, origin = _photos_of(file, reader), Path(as_given(file))
                readable[name] += (
                    Photo(
                        path,
                        origin,
                        signature(picture).tobytes(),
                        photo_hash(picture),
                        max(picture.shape[:2]),
                    )
                    for path, picture in found
                )
                advance(1)
    reader.report()
    empty = [name for name, paths in readable.items() if not paths]
    if empty and not allow_empty:
        raise MoteError(
            f"{folder} has no readable photo for {some(empty)}. Put photos (JPEG, PNG, WebP, HEIC "
            "and the like) or a video in each class's folder, or take the folder away."
        )
    return readable


def without_repeats(classes: ClassPhotos, known: Mapping[str, set[str]]) -> ClassPhotos:
    """Keep each photo of a class once, unless its hash is `known` for that class. An emptied class goes."""
    new: ClassPhotos = {}
    for name, photos in classes.items():
        seen = set(known.get(name, ()))
        for photo in photos:
            if photo.hash not in seen:
                seen.add(photo.hash)
                new.setdefault(name, []).append(photo)
    return new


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
