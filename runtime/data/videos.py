"""Taking photos from a video."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from mote_edge.runtime.data.duplicates import SeenViews
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from mote_edge.runtime.system.errors import UnreadableImageError
from mote_edge.runtime.system.types import Picture

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".mpg", ".mpeg", ".mts", ".wmv"}
MOST_FRAMES = 100
_LOOKS = 4  # frames compared at the start of each stretch
_WORTH_SEEKING = 300  # frames; a seek decodes from the key frame before


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def photos_of_clip(path: Path) -> Iterator[Picture]:
    """Give up to `MOST_FRAMES` sharp, distinct frames from all along a video, upright, and at least one."""
    seen = SeenViews()
    best: tuple[float, Picture] | None = None
    for sharp, picture in _candidates(path):
        if best is None or sharp > best[0]:
            best = sharp, picture
        if sharp >= BLURRED and seen.add_if_new(picture):
            yield picture
    if best is None:
        raise UnreadableImageError(f"cannot read {path}: it is cut short, or no frame of it can be decoded")
    if best[0] < BLURRED:
        log.warning("%s is blurred throughout, so only its sharpest frame is used", path)
        yield best[1]


def _candidates(path: Path) -> Iterator[tuple[float, Picture]]:
    """Cut the video into equal stretches, and give a sharp frame of each, with its sharpness."""
    frames = _count_frames(path)
    stretches = min(frames, MOST_FRAMES)
    with _opened(path) as video:
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        can_seek = math.isclose(video.get(cv2.CAP_PROP_FRAME_COUNT), frames, rel_tol=0.01)
        at = 0
        for stretch in range(stretches):
            start, end = (frames * edge // stretches for edge in (stretch, stretch + 1))
            if not (can_seek and start - at > _WORTH_SEEKING and video.set(cv2.CAP_PROP_POS_FRAMES, start)):
                for _ in range(start - at):
                    video.grab()
            at = min(end, start + _LOOKS)
            looks = (video.read() for _ in range(at - start))
            rated = ((sharpness(picture), picture) for read, picture in looks if read)
            if sharpest := max(rated, key=lambda each: each[0], default=None):
                yield sharpest


def _count_frames(path: Path) -> int:
    """Count packets without decoding them, as the number in a header may be missing or a guess."""
    with _opened(path) as video:
        video.set(cv2.CAP_PROP_FORMAT, -1)
        return sum(iter(video.grab, False))


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    try:
        if path.exists() and not path.is_file():
            raise UnreadableImageError(f"cannot read {path}: it is a pipe, a device or a folder, not a file")
        file = path.open("rb")
    except OSError as error:
        raise UnreadableImageError(f"cannot read {path}: {error.strerror}") from error
    with file:
        # By descriptor: OpenCV crashes on a name that is not UTF-8, and FFmpeg reads meaning into names.
        video = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        try:
            if not video.isOpened():
                raise UnreadableImageError(f"cannot read {path}: it is cut short, or is not a video")
            yield video
        finally:
            video.release()
