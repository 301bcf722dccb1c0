"""Telling what kind of source a user named."""

from __future__ import annotations

from pathlib import Path

import cv2

from mote_edge.runtime.errors import MoteError
from mote_edge.runtime.images import PHOTO_SUFFIXES
from mote_edge.runtime.sources.camera import CameraSource
from mote_edge.runtime.sources.photos import PhotoSource
from mote_edge.runtime.sources.source import Source
from mote_edge.runtime.sources.video import VideoSource

_KINDS = "Give --source a camera's number or device, a video file, or a folder of photos."


def open_source(name: str) -> Source:
    path = Path(name)
    if name.isdecimal() and len(name) <= 3:
        return CameraSource(name, cv2.VideoCapture(int(name)))
    if "://" in name:  # not repeated, as it may hold a password
        raise MoteError(f"network streams are not supported. {_KINDS}")
    if " ! " in name and not path.exists():
        raise MoteError(f"GStreamer pipelines are not supported. {_KINDS}")
    if not name or not path.exists():
        raise MoteError(f'cannot open the source "{name}": there is no such file, folder or device. {_KINDS}')
    if path.is_char_device():
        return CameraSource(name, cv2.VideoCapture(name, cv2.CAP_V4L2))
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return PhotoSource(path)
    return VideoSource(path)
