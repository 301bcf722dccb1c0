"""Opening the outputs that a user asked for."""

from __future__ import annotations

import errno
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Network, IPv6Network
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.runtime.integrations.console import LiveLine, Warnings
from mote_edge.runtime.integrations.lines import Csv, Lines
from mote_edge.runtime.integrations.systemd import SOCKET, Systemd
from mote_edge.runtime.integrations.unknown import UnknownFrames
from mote_edge.runtime.integrations.video import AnnotatedVideo
from mote_edge.runtime.integrations.window import Windows
from mote_edge.runtime.stream.health.checkup import Checkup
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.output import Link, Output
from mote_edge.runtime.stream.record.database import DEFAULT_STATE
from mote_edge.runtime.stream.record.record import Record
from mote_edge.runtime.stream.record.writer import RecordSettings
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.passwords import HIDDEN, lacks_password
from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.runtime.stream.feedback import Feedback
    from mote_edge.runtime.web.settings import Site

log = logging.getLogger(__name__)

LINKS = {"webhook": ("webhook",), "modbus": ("modbus", "modbus_allow"), "mqtt": ("mqtt", "home_assistant")}
"""The links to other programs, each with the settings that may change while the stream runs."""


@dataclass(frozen=True)
class OutputSettings:
    """Each is the flag of the same name."""

    json: bool = False
    events_only: bool = False
    inspect: bool = False
    jsonl: Path | None = None
    csv: Path | None = None
    video: Path | None = None
    window: bool = False
    save_unknown: Path | None = None
    save_quota: float = 500
    http: tuple[str, int] | None = None
    http_local: bool = False
    """This machine may look and ask with no key, though the server is open to the network."""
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
    record: bool = False
    """Keep the record in the default folder if no other is given, and if that can be done."""
    record_days: float = RecordSettings.days
    record_quota: float = RecordSettings.quota / 1e6
    record_pictures: bool = True
    name: str | None = None
    for_precision: float | None = None


class Outputs:
    """Those that are open. The links to other programs can be changed while the stream runs."""

    def __init__(self, settings: OutputSettings, shared: Shared) -> None:
        self.feedback: Feedback | None = None
        self.lasting: list[Output] = []
        self._shared, self._settings = shared, dict.fromkeys(LINKS, settings)
        self._links: dict[str, list[Output]] = {}
        """Replaced whole, as the loop reads it meanwhile."""

    def __iter__(self) -> Iterator[Output]:
        return chain(self.lasting, *self._links.values())

    def link(self, kind: str) -> Link | None:
        return next((each for each in self._links.get(kind, ()) if isinstance(each, Link)), None)

    def relink(self, settings: OutputSettings, between_frames: Callable[[Callable[[], None]], None]) -> None:
        """Open each link whose settings differ anew. A wrong address is refused before any is closed."""
        changed = [
            kind
            for kind, flags in LINKS.items()
            if kind not in self._links
            or any(getattr(settings, flag) != getattr(self._settings[kind], flag) for flag in flags)
        ]
        _check_links(settings)
        if settings.modbus and settings.modbus[1] != (self._settings["modbus"].modbus or ("", 0))[1]:
            _require_free(*settings.modbus)
        for kind in changed:
            old = self._links.get(kind, [])
            if kind != "webhook":  # which goes on queueing the events for its successor
                between_frames(partial(self._put, kind, []))
            for output in reversed(old):
                output.close()
            self._settings[kind] = settings
            with ExitStack() as on_failure:
                feedback = self.feedback if settings.teach else None
                opened = _link(kind, settings, self._shared, feedback)
                new = [on_failure.enter_context(closing(output)) for output in opened]
                between_frames(partial(self._put, kind, new))
                on_failure.pop_all()

    def close_links(self) -> None:
        for output in reversed(list(chain(*self._links.values()))):
            output.close()

    def _put(self, kind: str, outputs: list[Output]) -> None:
        self._links = {**self._links, kind: outputs}


@contextmanager
def open_outputs(
    settings: OutputSettings, feeds: Feeds, shared: Shared, site: Site | None = None
) -> Iterator[Outputs]:
    """Open each output that the settings ask for, and close them in the reverse order."""
    _check_links(settings)  # a wrong address leaves no folder behind
    outputs = Outputs(settings, shared)
    with ExitStack() as stack:
        for output in _lasting(settings, feeds, shared, outputs, site):
            outputs.lasting.append(stack.enter_context(closing(output)))
        stack.callback(outputs.close_links)
        outputs.relink(settings, lambda job: job())
        stack.callback(shared.triggers.close)  # while their callers can still be told
        yield outputs


def _lasting(
    settings: OutputSettings, feeds: Feeds, shared: Shared, outputs: Outputs, site: Site | None
) -> Iterator[Output]:
    yield from _local(settings, feeds)
    shared.record = _record(settings, shared.model)
    yield shared.record
    if feeds.live or not feeds.all or settings.for_precision:  # a file's events owe nothing to the clock
        yield Checkup(shared, settings.for_precision)
    if settings.http:
        from mote_edge.runtime.stream.feedback import Feedback

        outputs.feedback = Feedback(shared)
        yield outputs.feedback
        yield from _http(settings, settings.http, shared, outputs.feedback, site)
    if os.environ.get(SOCKET):
        yield Systemd(shared)


def _local(settings: OutputSettings, feeds: Feeds) -> Iterator[Output]:
    sources, events_only = [feed.name for feed in feeds.all], settings.events_only
    live = feeds.live or not sources
    videos = _video_files(settings.video, sources)
    _refuse_clashes([*filter(None, (settings.jsonl, settings.csv)), *videos.values()], feeds)
    if settings.json:
        yield Lines(None, events_only=events_only, live=live)
    else:
        yield LiveLine(lambda: [feed.name for feed in feeds.all], events_only=events_only, live=live)
    if settings.json or not sys.stdout.isatty():
        yield Warnings(live=live)
    if settings.window:
        yield Windows()
    if settings.csv:
        yield Csv(settings.csv, events_only=events_only, live=live, inspect=settings.inspect)
    if settings.jsonl:
        yield Lines(settings.jsonl, events_only=events_only, live=live)
    for source, path in videos.items():
        yield AnnotatedVideo(path, source, live=live)
    if settings.save_unknown:
        yield UnknownFrames(settings.save_unknown, round(settings.save_quota * 10**6), live=live)


def _record(settings: OutputSettings, model: SharedModel) -> Record:
    """Only a folder that was asked for, or that a webhook needs, stops a stream that cannot use it."""
    needed, folder = bool(settings.state or settings.webhook), settings.state or DEFAULT_STATE
    quota = round(settings.record_quota * 10**6)
    wanted = RecordSettings(
        folder, settings.record_days, quota, settings.record_pictures, bool(settings.webhook)
    )
    if needed or settings.record:
        try:
            record = Record(wanted, settings.name, model.is_sure)
        except BlockingIOError:
            cause = f"another stream uses {folder}. Give each its own --state."
        except OSError as error:
            cause = f"cannot keep the record in {folder}: {error.strerror}. Give --state another folder."
            needed &= error.errno != errno.ENOSPC  # or the stream would be started again and again
        else:
            pictures = f"pictures within {settings.record_quota:g} MB" if wanted.pictures else "no pictures"
            log.info("the record in %s keeps answers for %g days, with %s", folder, wanted.days, pictures)
            return record
        if needed:
            raise MoteError(cause)
        log.warning("%s This run keeps its record in memory alone.", cause)
    return Record(replace(wanted, folder=None), settings.name, model.is_sure)


def _http(
    settings: OutputSettings, address: tuple[str, int], shared: Shared, feedback: Feedback, site: Site | None
) -> Iterator[Output]:
    from mote_edge.runtime.stream.teaching.review import Review
    from mote_edge.runtime.web.asking import Asking
    from mote_edge.runtime.web.changer import Changer
    from mote_edge.runtime.web.feedback import feedback_routes
    from mote_edge.runtime.web.history import History
    from mote_edge.runtime.web.metrics import Metrics
    from mote_edge.runtime.web.page import Page
    from mote_edge.runtime.web.pictures import Pictures
    from mote_edge.runtime.web.products import Products
    from mote_edge.runtime.web.server import ServerSettings, WebServer
    from mote_edge.runtime.web.settings import settings_routes
    from mote_edge.runtime.web.status import status_routes
    from mote_edge.runtime.web.teaching import Teaching
    from mote_edge.runtime.web.transfers import Transfers

    yield (metrics := Metrics(shared, lambda: feedback.queued))
    yield (asking := Asking(shared))
    yield (review := Review(shared.model, feedback.learner, on=settings.teach))
    yield (pictures := Pictures(shared, review))
    yield (changer := Changer(shared.model))
    yield (products := Products(shared, changer, pictures))
    page = Page(shared, site, teach=settings.teach)
    routes = [
        *status_routes(shared, metrics),
        *asking.routes(),
        *pictures.routes(),
        *Teaching(shared.model, changer, pictures, feedback).routes(),
        *History(shared, pictures).routes(),
        *products.routes(),
        *feedback_routes(shared, feedback, changer),
        *Transfers(shared.model, changer, pictures, site).routes(),
        *settings_routes(shared, changer, site),
        *page.routes(),
    ]
    tls = settings.http_cert, settings.http_cert_key
    server = ServerSettings(*address, settings.http_host, *tls, settings.bundle, settings.teach)
    yield WebServer(replace(server, local=settings.http_local), routes)


def _check_links(settings: OutputSettings) -> None:
    if settings.webhook:
        from mote_edge.runtime.integrations.http_client import HttpClient

        HttpClient("--webhook", settings.webhook)
    if settings.mqtt:
        from mote_edge.runtime.integrations.broker import parse_broker

        parse_broker(settings.mqtt)


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise MoteError(f"cannot serve Modbus on {host}:{port}: {cause}. Give it another port.") from error


def _link(kind: str, settings: OutputSettings, shared: Shared, feedback: Feedback | None) -> Iterator[Output]:
    """One whose password a backup has left out stays closed."""
    if kind == "webhook" and settings.webhook and not settings.webhook.endswith(HIDDEN):
        from mote_edge.runtime.integrations.http_client import HttpClient
        from mote_edge.runtime.integrations.webhook import Webhook

        if not shared.record.settings.folder:
            raise MoteError("a webhook needs the record on the disk, and this run keeps it in memory alone.")
        yield Webhook(HttpClient("--webhook", settings.webhook), shared.record.writer)
    if kind == "modbus" and settings.modbus:
        from mote_edge.runtime.integrations.modbus import Modbus

        yield Modbus(*settings.modbus, settings.modbus_allow, shared)
    if kind == "mqtt" and settings.mqtt and not lacks_password(settings.mqtt):
        from mote_edge.runtime.integrations.broker import Broker
        from mote_edge.runtime.integrations.home_assistant import HomeAssistant
        from mote_edge.runtime.integrations.mqtt import Mqtt

        state = settings.state or DEFAULT_STATE
        yield (broker := Broker(settings.mqtt, settings.mqtt_ca, settings.mqtt_cert, state=state))
        yield Mqtt(broker, shared, feedback, events_only=settings.events_only)
        if settings.home_assistant:
            yield HomeAssistant(broker, shared, settings.home_assistant_prefix)
        if settings.frigate:
            from mote_edge.runtime.integrations.frigate import Frigate

            topic, kinds = settings.frigate_topic, settings.frigate_objects
            yield Frigate(settings.frigate, settings.frigate_ca, topic, kinds, broker, shared)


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
