"""`mote-edge teach`."""

from __future__ import annotations

import json
import logging
import math
import shlex
import tempfile
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

from mote_edge.cli.find_options import add_teaching_to_find
from mote_edge.cli.options import add_backend, add_bundle, add_json, next_step, number, whole_number
from mote_edge.cli.recipe_flags import RECIPE_FLAGS, add_preset
from mote_edge.cli.source_options import add_sources, sources_from
from mote_edge.runtime.classes.examples import FIND, INSPECT, OTHER, in_words
from mote_edge.runtime.data.names import class_name
from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some

if TYPE_CHECKING:
    from mote_edge.runtime.classes.device_catalogue import Catalogue
    from mote_edge.runtime.data.folders import ClassFolders, PhotoReader
    from mote_edge.runtime.data.teaching_photos import BoxedFolder, Photo
    from mote_edge.runtime.heads.find.head import FindHead

log = logging.getLogger(__name__)

_LIVE_PHOTOS, _LIVE_SECONDS, _FILE_PHOTOS = 20, 15, 100
_BOXED_PHOTOS = 32
"""Of a class. Finding learns from no more."""
_KEEPING = {
    True: "small copies of the photos are kept from now on",
    False: "the kept pictures are erased, and none is kept from now on",
}
_SOURCE_FLAGS = ("roi", "seconds", "camera-size", "camera-format", "camera-fps")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "images",
        type=Path,
        nargs="*",
        metavar="IMAGES",
        help="class folders, or photos with boxes; with --class, photos or videos",
    )
    one = parser.add_mutually_exclusive_group().add_argument
    one(
        "--class",
        dest="name",
        metavar="NAME",
        help="all that is given shows this class, and leaves any other",
    )
    one(
        "--other",
        action="store_true",
        help="all that is given shows none of the classes, and must be unknown; of boxes, all but a class's",
    )
    add(
        "--background",
        action="append",
        default=[],
        metavar="CLASS",
        help="this class shows nothing to label, such as the empty belt (repeatable)",
    )
    add("--new", action="store_true", help="make a class whose name another has had, or nearly has")
    add(
        "--keep-pictures",
        action=BooleanOptionalAction,
        help="keep small copies, to learn again for another model (default: as last given, and at first yes)",
    )
    add(
        "--seconds",
        type=number(0.1, 3600),
        metavar="N",
        help=f"watch --source for so long (default: {_LIVE_SECONDS} for a camera)",
    )
    add_teaching_to_find(parser)
    part = parser.add_mutually_exclusive_group().add_argument
    part("--inspect", action="store_true", help="these are good parts: reject those that are unlike them")
    part("--defect", action="store_true", help="these are bad parts of the --class, which must not pass")
    add(
        "--sensitivity",
        type=whole_number(0, 100),
        metavar="N",
        help="how readily parts of the --class are rejected, from 0 to 100 (at first: 50)",
    )
    add_bundle(parser)
    add_preset(parser, "of a bundle that has to be made")
    add("--backbone", metavar="NAME", help="of a bundle that has to be made: a ViT's hub name, or a path")
    add("--framing", **RECIPE_FLAGS["framing"])
    add_backend(parser)
    add_json(parser)
    add_sources(parser, several=False)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.first_bundle import ensure_bundle, framed_device
    from mote_edge.runtime.data.folders import PhotoReader
    from mote_edge.runtime.device.device import Device, Setup
    from mote_edge.runtime.device.editing import keep_pictures
    from mote_edge.runtime.device.teacher import Teaching, teach

    background, reader = set(map(class_name, arguments.background)), PhotoReader(videos=True)
    _refuse_idle_flags(arguments)
    if arguments.sensitivity is not None:
        _set_sensitivity(arguments)
        return
    boxed = _boxed(arguments)
    # Photos with boxes are whole scenes, and say nothing of how one thing is best framed.
    classes: ClassFolders = {name: [] for name in boxed.classes} if boxed else _files(arguments)
    if arguments.tiles > 1 and not (boxed or arguments.find or arguments.inspect):
        raise MoteError("--tiles does nothing without boxes, --find or --inspect. Give one, or leave it out.")
    if strangers := sorted(background - set(classes)):
        raise MoteError(
            f'--background "{strangers[0]}" is not one of the classes given: {some(list(classes))}.'
        )
    if classes and not arguments.defect:
        ensure_bundle(arguments.bundle, arguments.preset, arguments.backbone)
    if arguments.keep_pictures is not None:
        with Device(arguments.bundle) as device:
            keep_pictures(device, arguments.keep_pictures)
        log.info("%s", _KEEPING[arguments.keep_pictures])
    if not classes:
        return
    with ExitStack() as stack:
        if arguments.source:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            classes = {name: _captured(arguments, scratch) for name in classes}
        setup = Setup(arguments.backend, arguments.threads)
        device = stack.enter_context(framed_device(arguments.bundle, setup, classes, arguments.framing))
        how = Teaching(
            background | (boxed.background if boxed else set()),
            arguments.find,
            arguments.tiles,
            arguments.new,
            inspect=arguments.inspect,
            defect=arguments.defect,
        )
        report = teach(device, _photos(arguments, boxed, classes, reader, device.catalogue), how)
        cast("FindHead", device.head(FIND)).guesses.show()
    reader.report()
    if arguments.json:
        print(json.dumps({key: value for key, value in asdict(report).items() if key[0] != "_"}))
    else:
        heads = [
            head for head in (FIND, INSPECT) if any(e.is_known_to(head) for e in device.catalogue.classes)
        ]
        command = _stream_command(arguments, heads)
        print(report, next_step(command, "--bundle", arguments.bundle), sep="\n")


def _set_sensitivity(arguments: Namespace) -> None:
    from mote_edge.runtime.device.device import Device, Setup
    from mote_edge.runtime.device.good_parts import set_sensitivity
    from mote_edge.runtime.device.products import product_states

    if arguments.name is None or arguments.images or arguments.source:
        raise MoteError("give --sensitivity a --class, and no photos.")
    with Device(arguments.bundle, Setup(arguments.backend, arguments.threads)) as device:
        set_sensitivity(device, arguments.name, arguments.sensitivity)
        for state in product_states(device, device.catalogue.require(arguments.name)):
            print(json.dumps(state) if arguments.json else "\n  ".join(state["report"]))


def _photos(
    arguments: Namespace,
    boxed: BoxedFolder | None,
    classes: ClassFolders,
    reader: PhotoReader,
    catalogue: Catalogue,
) -> dict[str, Iterable[Photo]]:
    """Give each class's photos, to be read one at a time."""
    from mote_edge.runtime.data.teaching_photos import photos_in

    if boxed and arguments.other:
        return {OTHER: boxed.other_photos(lambda name: catalogue.get(name) is None)}
    if boxed:
        return {name: boxed.photos(name, _BOXED_PHOTOS) for name in classes}
    if arguments.source:
        camera = hide_passwords(arguments.source[0])
        return {
            name: [e._replace(origin=camera) for e in photos_in(files, reader)]
            for name, files in classes.items()
        }
    return {name: photos_in(files, reader) for name, files in classes.items()}


def _refuse_idle_flags(arguments: Namespace) -> None:
    if (arguments.defect and arguments.name is None) or (arguments.inspect and arguments.other):
        raise MoteError("say which product the parts are, with --class NAME.")
    for flag in _SOURCE_FLAGS:
        if getattr(arguments, flag.replace("-", "_")) and not arguments.source:
            raise MoteError(f"--{flag} does nothing without --source. Give that too, or leave it out.")


def _stream_command(arguments: Namespace, heads: Iterable[str]) -> str:
    """A class that was taught in a region has to be streamed in it."""
    words = ["stream", "--source", "0"]
    if arguments.source:
        words[-1] = hide_passwords(arguments.source[0])
    for roi in chain(*arguments.roi or ()):
        words += ["--roi", f"{roi.x:g},{roi.y:g},{roi.width:g},{roi.height:g}"]
    return shlex.join([*words, *(f"--{head}" for head in heads)])


def _boxed(arguments: Namespace) -> BoxedFolder | None:
    from mote_edge.runtime.data.teaching_photos import BoxedFolder

    if arguments.find is False or arguments.source or len(arguments.images) != 1:
        return None
    only = None if arguments.name is None else class_name(arguments.name)
    boxed = BoxedFolder.find(arguments.images[0], only=only)
    return None if arguments.other and boxed and set(boxed.classes) == boxed.background else boxed


def _files(arguments: Namespace) -> ClassFolders:
    from mote_edge.runtime.data.folders import find_classes, find_photos
    from mote_edge.runtime.data.images import PHOTO_SUFFIXES
    from mote_edge.runtime.data.videos import VIDEO_SUFFIXES

    paths: list[Path] = arguments.images
    if arguments.name is None and not arguments.other:
        if not (paths or arguments.source) and arguments.keep_pictures is not None:
            return {}
        if len(paths) != 1 or arguments.source:
            raise MoteError("give one folder of class folders, or --class NAME with photos or a --source.")
        if paths[0].is_file() and paths[0].suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES:
            raise MoteError(f"say what {paths[0]} shows, with --class NAME.")
        if paths[0].is_dir() and _holds_only_photos(paths[0], PHOTO_SUFFIXES):
            raise MoteError(
                f"{paths[0]} has photos, but no class folders. If they are one class, give --class NAME."
            )
        classes: ClassFolders = {}
        for name, files in find_classes(paths[0]).items():
            classes.setdefault(class_name(name), []).extend(files)
    else:
        name = OTHER if arguments.other else class_name(arguments.name)
        if bool(paths) == bool(arguments.source):
            raise MoteError("give --class or --other either photos, or a --source.")
        if arguments.source:
            sources_from(arguments, several=False)
            return {name: []}
        if missing := [path for path in paths if not path.exists()]:
            raise MoteError(f"{missing[0]} does not exist. Give --class photos, videos, or folders of them.")
        found = (
            find_photos(path, PHOTO_SUFFIXES | VIDEO_SUFFIXES) if path.is_dir() else [path] for path in paths
        )
        classes = {name: list(chain(*found))}
    if empty := [in_words(name) for name, files in classes.items() if not files]:
        raise MoteError(f"there is no photo of {some(empty)}. Give each class some, or leave it out.")
    return classes


def _holds_only_photos(folder: Path, suffixes: Collection[str]) -> bool:
    return any(folder.iterdir()) and all(each.suffix.lower() in suffixes for each in folder.iterdir())


def _captured(arguments: Namespace, folder: Path) -> list[Path]:
    """Take distinct photos from the source, as `capture` does."""
    from mote_edge.capture.choosing import Plan, capture
    from mote_edge.capture.saving import PhotoSaver
    from mote_edge.runtime.data.folders import find_photos
    from mote_edge.runtime.stream.sources.feeds import Feeds

    with closing(Feeds(sources_from(arguments, several=False))) as feeds:
        plan = Plan(_FILE_PHOTOS, arguments.seconds or math.inf)
        if feeds.live:
            plan = Plan(_LIVE_PHOTOS, arguments.seconds or _LIVE_SECONDS, delay=1, interval=0.25)
            how = "one part after another" if arguments.inspect else "it, and turn it slowly"
            log.info("show the camera %s, for up to %g seconds", how, plan.seconds)
        outcomes = Counter(capture(feeds, PhotoSaver(folder), plan))
    if not outcomes["kept"]:
        raise MoteError(
            "the source gave no sharp frame. Check the focus and the light, or give it more --seconds."
        )
    return find_photos(folder)
