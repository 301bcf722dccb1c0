"""Opening the outputs that a user asked for."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from itertools import chain
from pathlib import Path

from mote_edge.runtime.integrations.console import LiveLine, Warnings
from mote_edge.runtime.integrations.lines import Csv, Lines
from mote_edge.runtime.integrations.systemd import SOCKET, Systemd
from mote_edge.runtime.integrations.unknown import UnknownFrames
from mote_edge.runtime.integrations.video import AnnotatedVideo
from mote_edge.runtime.integrations.window import Windows
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.system.errors import MoteError

DEFAULT_STATE = Path("mote-state")


@dataclass(frozen=True)
class OutputSettings:
    """Each is the flag of the same name."""

    json: bool = False
    events_only: bool = False
    jsonl: Path | None = None
    csv: Path | None = None
    video: Path | None = None
    window: bool = False
    save_unknown: Path | None = None
    save_quota: float = 500
    http: tuple[str, int] | None = None
    http_host: Sequence[str] = ()
    http_cert: Path | None = None
    http_cert_key: Path | None = None
    teach: bool = False
    bundle: Path = Path()
    """Its folder holds the secret and the key for `http`."""
    mqtt: str | None = None
    mqtt_ca: Path | None = None
    mqtt_cert: Path | None = None
    home_assistant: bool = False
    home_assistant_prefix: str = "homeassistant"
    frigate: str | None = None
    frigate_ca: Path | None = None
    frigate_topic: str = "frigate"
    frigate_objects: Sequence[str] = ()
    modbus: tuple[str, int] | None = None
    modbus_allow: Sequence[IPv4Network | IPv6Network] = ()
    webhook: str | None = None
    state: Path | None = None


@contextmanager
def open_outputs(settings: OutputSettings, feeds: Feeds, shared: Shared) -> Iterator[list[Output]]:
    """Open each output that the settings ask for, and close them in the reverse order."""
    with ExitStack() as stack:
        each = chain(
            _local(settings, feeds),
            _saved(settings, shared),
            _http(settings, shared),
            _network(settings, shared),
        )
        outputs = [stack.enter_context(closing(output)) for output in each]
        stack.callback(shared.triggers.close)  # while their callers can still be told
        yield outputs


def _local(settings: OutputSettings, feeds: Feeds) -> Iterator[Output]:
    sources, events_only = [feed.name for feed in feeds.all], settings.events_only
    live = feeds.live or not sources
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
    if settings.csv:
        yield Csv(settings.csv, events_only=events_only, live=live)
    if settings.jsonl:
        yield Lines(settings.jsonl, events_only=events_only, live=live)
    for source, path in videos.items():
        yield AnnotatedVideo(path, source, live=live)
    if settings.save_unknown:
        yield UnknownFrames(settings.save_unknown, round(settings.save_quota * 10**6), live=live)


def _saved(settings: OutputSettings, shared: Shared) -> Iterator[Output]:
    if settings.webhook:
        from mote_edge.runtime.integrations.http_client import HttpClient

        client = HttpClient("--webhook", settings.webhook)  # a wrong address leaves no folder behind
    if settings.state or settings.webhook:
        from mote_edge.runtime.integrations.state import SavedState

        yield (state := SavedState(settings.state or DEFAULT_STATE, shared))
    if settings.webhook:
        from mote_edge.runtime.integrations.webhook import Webhook

        yield Webhook(client, state)


def _http(settings: OutputSettings, shared: Shared) -> Iterator[Output]:
    if settings.http:
        from mote_edge.runtime.stream.teaching.review import Review
        from mote_edge.runtime.web.asking import Asking
        from mote_edge.runtime.web.changer import Changer
        from mote_edge.runtime.web.metrics import Metrics
        from mote_edge.runtime.web.page import Page
        from mote_edge.runtime.web.pictures import Pictures
        from mote_edge.runtime.web.server import ServerSettings, WebServer
        from mote_edge.runtime.web.status import status_routes
        from mote_edge.runtime.web.teaching import Teaching
        from mote_edge.runtime.web.transfers import Transfers

        yield (metrics := Metrics(shared))
        yield (asking := Asking(shared))
        yield (review := Review(shared.model, on=settings.teach))
        yield (pictures := Pictures(shared, review))
        yield (changer := Changer(shared.model))
        page = Page(shared, teach=settings.teach)
        routes = [
            *status_routes(shared, metrics),
            *asking.routes(),
            *pictures.routes(),
            *Teaching(shared.model, changer, pictures).routes(),
            *Transfers(shared.model, changer, pictures).routes(),
            *page.routes(),
        ]
        tls = settings.http_cert, settings.http_cert_key
        yield WebServer(
            ServerSettings(*settings.http, settings.http_host, *tls, settings.bundle, settings.teach), routes
        )


def _network(settings: OutputSettings, shared: Shared) -> Iterator[Output]:
    if settings.modbus:
        from mote_edge.runtime.integrations.modbus import Modbus

        yield Modbus(*settings.modbus, settings.modbus_allow, shared)
    if settings.mqtt:
        from mote_edge.runtime.integrations.broker import Broker
        from mote_edge.runtime.integrations.home_assistant import HomeAssistant
        from mote_edge.runtime.integrations.mqtt import Mqtt

        yield (
            broker := Broker(
                settings.mqtt, settings.mqtt_ca, settings.mqtt_cert, state=settings.state or DEFAULT_STATE
            )
        )
        yield Mqtt(broker, shared, events_only=settings.events_only)
        if settings.home_assistant:
            yield HomeAssistant(broker, shared, settings.home_assistant_prefix)
        if settings.frigate:
            from mote_edge.runtime.integrations.frigate import Frigate

            topic, kinds = settings.frigate_topic, settings.frigate_objects
            yield Frigate(settings.frigate, settings.frigate_ca, topic, kinds, broker, shared)
    if os.environ.get(SOCKET):
        yield Systemd(shared)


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
