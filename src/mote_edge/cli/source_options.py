"""The flags that name sources, for `stream` and `capture`."""

import itertools
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from pathlib import Path

from mote_edge.cli.options import number
from mote_edge.runtime.stream.sources.region import Regions, Roi, view_name
from mote_edge.runtime.stream.sources.settings import CameraMode, SourceSettings
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count


def add_sources(parser: ArgumentParser, *, several: bool = True) -> None:
    group = parser.add_argument_group("sources" if several else "source")
    source = (
        "a camera's number (0) or device, an rtsp:// or http:// address, a GStreamer pipeline, "
        "a video file, or a folder of photos"
    )
    region = "the part of the frame to use, whole: in pixels, or in shares of the frame (0.25,0,0.5,1)"
    if several:
        source += "; repeat it for more"
        region += (
            "; repeat it for more regions of one source. With several sources give one each, in their order: "
            "`none`, or regions with ; between"
        )
    group.add_argument("--source", action="append", help=source)
    if several:
        group.add_argument(
            "--source-name",
            action="append",
            metavar="NAME",
            help="what the page and all other output call a source; give one for each, in their order",
        )
        group.add_argument(
            "--source-lag",
            type=number(0, 60),
            metavar="SECONDS",
            help="how old a live frame is when it arrives, for which triggers wait "
            "(default: three frames, and 0.25 more over a network)",
        )
    shape = "[NAME=]X,Y,W,H" if several else "X,Y,W,H"
    group.add_argument("--roi", action="append", type=_roi, metavar=shape, help=region)
    group.add_argument(
        "--source-ca",
        type=Path,
        metavar="FILE",
        help="cameras' own certificates, to trust for https:// and rtsps://",
    )
    group.add_argument(
        "--camera-size", type=_size, metavar="WxH", help="ask USB cameras for this size, such as 1280x720"
    )
    group.add_argument(
        "--camera-format", type=_format, metavar="CODE", help="ask USB cameras for this format, such as MJPG"
    )
    group.add_argument(
        "--camera-fps", type=number(0.1, 1000), metavar="N", help="ask USB cameras for this frame rate"
    )
    group.add_argument(
        "--source-timeout",
        type=number(0.1, 3600),
        default=SourceSettings.timeout,
        metavar="SECONDS",
        help="a live source that takes longer to open or to give a frame is lost (default: %(default)g)",
    )
    group.add_argument(
        "--frozen-after",
        type=number(0, 86400),
        default=SourceSettings.frozen_after,
        metavar="SECONDS",
        help="a live source that repeats the very same picture for this long is lost; 0 allows it "
        "(default: %(default)g)",
    )


def sources_from(arguments: Namespace, *, several: bool = True) -> list[SourceSettings]:
    """Read the flags of `add_sources`."""
    addresses = arguments.source
    if not addresses:
        raise MoteError("no source was given. Give --source a camera's number (0), an address or a file.")
    if len(addresses) > 1 and not several:
        raise MoteError("this command reads one source. Give --source once.")
    rois = arguments.roi or [()] * len(addresses)
    if len(addresses) == 1:
        rois = [tuple(roi for given in rois for roi in given)]
    if len(rois) != len(addresses):
        raise MoteError(
            f"{count(len(addresses), 'source')} came with {count(len(rois), 'region')}. "
            "Give one --roi for each --source, in their order, and `--roi none` for a source that has none."
        )
    if len(rois[0]) > 1 and not several:
        raise MoteError("this command takes one region. Give --roi once.")
    names = [view_name(name, "source") for name in getattr(arguments, "source_name", None) or ()]
    if names and not len(set(names)) == len(names) == len(addresses):
        raise MoteError("give each --source a --source-name of its own, in their order, or give none.")
    if arguments.source_ca and not any(re.match("(https|rtsps|rtmps)://", each, re.I) for each in addresses):
        raise MoteError("--source-ca is for TLS. Begin --source with https:// or rtsps://.")
    camera = CameraMode(arguments.camera_size, arguments.camera_format, arguments.camera_fps)
    lag = getattr(arguments, "source_lag", None)
    return [
        SourceSettings(
            address,
            roi,
            camera,
            arguments.source_timeout,
            arguments.frozen_after,
            name,
            lag,
            ca=arguments.source_ca,
        )
        for address, roi, name in itertools.zip_longest(addresses, _named(rois), names)
    ]


def _named(rois: list[tuple[Roi, ...]]) -> list[Roi | Regions | None]:
    """A source's only region needs no name. The others that lack one are numbered."""
    places = itertools.count(1)
    named: list[Roi | Regions | None] = []
    for given in rois:
        if len(given) > 1 or (given and given[0].name):
            numbered = zip(given, places, strict=False)
            named.append(Regions(tuple(replace(roi, name=roi.name or str(place)) for roi, place in numbered)))
        else:
            named.append(given[0] if given else None)
    return named


def _roi(text: str) -> tuple[Roi, ...]:
    try:
        return () if text.lower() == "none" else tuple(map(Roi.parse, text.strip("; ").split(";")))
    except MoteError as error:
        raise ArgumentTypeError(str(error)) from error


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})\s*[xX\u00d7]\s*([1-9]\d{0,4})", text)):
        raise ArgumentTypeError(f'"{text}" is not a size such as 1280x720')
    return int(sides[1]), int(sides[2])


def _format(text: str) -> str:
    code = text.upper().replace("MJPEG", "MJPG")
    if not re.fullmatch(r"[A-Z0-9]{3,4}", code):
        raise ArgumentTypeError(f'"{text}" is not a format\'s code, such as MJPG or YUYV')
    return code.ljust(4)
