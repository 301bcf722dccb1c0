"""Telling a camera from the other kinds of source, and listing those on USB."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from mote_edge.runtime.system.errors import MoteError

DEVICES, DESCRIPTIONS = Path("/dev"), Path("/sys/class/video4linux")
_USB = re.compile(r"\d{1,3}|/dev/video\d+|/dev/v4l/by-(id|path)/[^/]+-video-index\d+", re.ASCII)
_NETWORK = re.compile(r"(rtsp|http|rtmp)s?://\S+", re.ASCII | re.IGNORECASE)


def require_camera(address: str) -> None:
    """Refuse a file, a GStreamer pipeline, and anything else that could read from this machine."""
    if _USB.fullmatch(address):
        return
    if not _NETWORK.fullmatch(address) or os.path.exists(address):  # noqa: PTH110, as it may be too long
        raise MoteError(
            "that is not a camera. Pick a USB camera, or give an address with no spaces that begins with "
            "rtsp://, rtsps://, http://, https://, rtmp:// or rtmps://."
        )
    with suppress(ValueError):
        if (parts := urlsplit(address)).hostname and parts.port != 0 and parts.hostname.encode("idna"):
            return
    raise MoteError(
        "the camera's address has no valid host and port. "
        "In a password, write # as %23, ? as %3F, / as %2F, [ as %5B, ] as %5D and % as %25."
    )


def usb_cameras() -> list[dict[str, str]]:
    """Give each one's `name`, and the `address` that is most likely to last when it is plugged in again."""
    lasting = {
        link.resolve().name: link for kind in ("path", "id") for link in DEVICES.glob(f"v4l/by-{kind}/*")
    }
    cameras = []
    for place in sorted(DESCRIPTIONS.glob("video*"), key=lambda each: (len(each.name), each.name)):
        with suppress(OSError):
            # A camera's further devices give metadata, and a Raspberry Pi's codecs are on no USB port.
            if (place / "index").read_text().strip() == "0" and "/usb" in str(place.resolve()):
                name = (place / "name").read_text(errors="replace").partition(":")[0].strip()
                cameras.append({"name": name, "address": str(lasting.get(place.name, DEVICES / place.name))})
    return cameras
