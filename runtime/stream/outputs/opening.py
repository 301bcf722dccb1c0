"""Opening the outputs that a user asked for."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mote_edge.runtime.stream.outputs.console import LiveLine, Warnings
from mote_edge.runtime.stream.outputs.lines import Csv, Lines
from mote_edge.runtime.stream.outputs.output import Output
from mote_edge.runtime.stream.outputs.unknown import UnknownFrames
from mote_edge.runtime.stream.outputs.video import AnnotatedVideo
from mote_edge.runtime.stream.outputs.window import Windows
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.system.errors import MoteError


@dataclass(frozen=True)
class OutputSettings:
    """Each is the `stream` flag of the same name."""

    json: bool
    events_only: bool
    jsonl: Path | None
    csv: Path | None
    video: Path | None
    window: bool
    mqtt: str | None
    mqtt_ca: Path | None
    mqtt_cert: Path | None
    http: tuple[str, int] | None
    save_unknown: Path | None
    save_quota: float


@contextmanager
def open_outputs(settings: OutputSettings, feeds: Feeds) -> Iterator[list[Output]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(output)) for output in _each(settings, feeds)]


def _each(settings: OutputSettings, feeds: Feeds) -> Iterator[Output]:
    sources, live, events_only = [feed.name for feed in feeds.all], feeds.live, settings.events_only
    videos = _video_files(settings.video, sources)
    _refuse_clashes([*filter(None, (settings.jsonl, settings.csv)), *videos.values()], feeds)
    if settings.json:
        yield Lines(None, events_only=events_only, live=live)
    else:
        yield LiveLine(sources, events_only=events_only, live=live)
    if settings.json or not sys.stdout.isatty():
        yield Warnings(live=live)
    if settings.window:
        yield Windows()
    if settings.http:
        from mote_edge.runtime.stream.outputs.web import WebServer

        yield WebServer(*settings.http, feeds.all)
    if settings.mqtt:
        from mote_edge.runtime.stream.outputs.mqtt import Mqtt

        yield Mqtt(
            settings.mqtt, events_only=events_only, ca=settings.mqtt_ca, certificate=settings.mqtt_cert
        )
    if settings.csv:
        yield Csv(settings.csv, events_only=events_only, live=live)
    if settings.jsonl:
        yield Lines(settings.jsonl, events_only=events_only, live=live)
    for source, path in videos.items():
        yield AnnotatedVideo(path, source, live=live)
    if settings.save_unknown:
        yield UnknownFrames(settings.save_unknown, round(settings.save_quota * 10**6), live=live)


def _video_files(path: Path | None, sources: list[str]) -> dict[str, Path]:
    if path is None:
        return {}
    if len(sources) == 1:
        return {sources[0]: path}
    return {
        source: path.parent / f"{path.stem}-{number}{path.suffix}" for number, source in enumerate(sources, 1)
    }


def _refuse_clashes(files: list[Path], feeds: Feeds) -> None:
    taken = {Path(feed.settings.address).resolve() for feed in feeds.all if not feed.source.live}
    for file in files:
        if file.resolve() in taken:
            raise MoteError(f"{file} is already a source or an output. Write to another file.")
        taken.add(file.resolve())
