"""Telling what kind of source a user named."""

import logging
import os
import re
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from mote_edge.runtime.data.archives import ZIP_SUFFIXES
from mote_edge.runtime.data.images import PHOTO_SUFFIXES
from mote_edge.runtime.stream.sources.captures import Camera, GStreamerPipeline, NetworkStream
from mote_edge.runtime.stream.sources.live import Connection, LiveSource
from mote_edge.runtime.stream.sources.passwords import hide_passwords, lacks_password
from mote_edge.runtime.stream.sources.photos import PhotoSource
from mote_edge.runtime.stream.sources.settings import CameraMode, SourceSettings
from mote_edge.runtime.stream.sources.source import Fault, Source
from mote_edge.runtime.stream.sources.tunnel import TLS_PORTS, Tunnel
from mote_edge.runtime.stream.sources.video import VideoSource, opencv_takes
from mote_edge.runtime.stream.sources.web_camera import WebCamera, names_a_picture
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)

_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "udp", "tcp")
_KINDS = (
    "Give --source a camera's number or device, an rtsp:// or http:// address, "
    "a GStreamer pipeline, a video file, or a folder of photos."
)


def open_source(settings: SourceSettings, *, alone: bool = True) -> Source:
    """A USB camera that is `alone` must be there now. Other live sources are waited for."""
    address, path = settings.address, Path(settings.address)
    exists = os.path.exists(address)  # noqa: PTH110, as Path.exists raises on a pipeline too long for a name
    if not opencv_takes(address) and (not exists or path.is_char_device()):
        raise MoteError(f"the source {hide_passwords(address)!a} is not valid UTF-8. Type it again.")
    if (address.isdecimal() and len(address) <= 3) or (
        path.is_char_device() if exists else address.startswith("/dev/")
    ):
        camera = Camera(settings)
        if alone:
            _require(camera, address)
        return LiveSource(settings, camera)
    if alone and settings.camera != CameraMode():
        log.warning("--camera-size, --camera-format and --camera-fps are for USB cameras, and were left out")
    if exists:
        return (
            PhotoSource(path)
            if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES | ZIP_SUFFIXES
            else VideoSource(path)
        )
    if scheme := re.match(r"(\w+)://", address):
        if scheme[1].lower() not in _SCHEMES:
            raise MoteError(f"{scheme[0]} is not a kind of stream. {_KINDS}")
        return _Locked(address) if lacks_password(address) else _network_source(settings, scheme[1].lower())
    if "!" in hide_passwords(address):
        return LiveSource(settings, GStreamerPipeline(settings))
    raise MoteError(
        f'cannot open the source "{hide_passwords(address)}": there is no such file, folder or device. '
        + _KINDS
    )


class _Locked:
    """A camera whose password is not known. It is not tried, as many lock an account after wrong ones."""

    live = True

    def __init__(self, address: str) -> None:
        self.name = address

    def frames(self) -> Generator[Fault]:
        while True:
            yield Fault("unreachable", "its password is missing, as no backup holds one. Give it again.")

    def close(self) -> None:
        """It has opened nothing."""


def _network_source(settings: SourceSettings, scheme: str) -> LiveSource:
    tunnel = Tunnel(settings) if scheme in TLS_PORTS else None
    plain = replace(settings, address=tunnel.address) if tunnel else settings
    stream = NetworkStream(plain)
    if not scheme.startswith("http"):
        return LiveSource(settings, stream, tunnel=tunnel)
    web = WebCamera(plain, stream.advice)
    readers: list[Connection] = [web] if names_a_picture(settings.address) else [stream, web]
    return LiveSource(settings, *readers, tunnel=tunnel)


def _require(camera: Camera, address: str) -> None:
    capture = camera.open()
    opened = capture.isOpened()
    capture.release()
    if not opened:
        hint = f" For the folder of that name, give ./{address}" if Path(address).is_dir() else ""
        raise MoteError(f"cannot open camera {address}. {camera.advice}{hint}")
