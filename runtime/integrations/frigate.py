"""Naming the objects that Frigate tracks: its events come by MQTT, and sub-labels go back by its API."""

import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from paho.mqtt.client import MQTTMessage

from mote_edge.runtime.data.images import decode_image
from mote_edge.runtime.data.resizing import Whole, shrink
from mote_edge.runtime.integrations.backoff import next_pause
from mote_edge.runtime.integrations.broker import Broker
from mote_edge.runtime.integrations.http_client import HttpClient, Reply, RequestError
from mote_edge.runtime.stream.model import NotReadyError
from mote_edge.runtime.stream.output import Output, SentPicture, answer_fields
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.errors import MoteError, UnreadableImageError
from mote_edge.runtime.system.events import event
from mote_edge.runtime.system.types import Picture

USERNAME, PASSWORD = "MOTE_EDGE_FRIGATE_USERNAME", "MOTE_EDGE_FRIGATE_PASSWORD"
MOST_OBJECTS = 500
_LONGEST_SUB_LABEL = 100
_TRIES = 4
"""How often an object is asked for. Frigate may announce one before its API knows it."""
_SHORT_SIDE = 640
_CERTIFICATE_ADVICE = (
    "Frigate may make a new one with each container. To keep one, mount a folder with fullchain.pem and "
    "privkey.pem at its /etc/letsencrypt/live/frigate, and give --frigate-ca that fullchain.pem."
)


@dataclass
class _Tracked:
    id: str
    camera: str
    kind: str
    snapshot: object = None
    """The time of its best picture so far."""
    sub_label: str | None = None
    """What Frigate says that it has."""
    ended: bool = False
    has_snapshot: bool = False
    """Whether Frigate saves a picture of it. Without one, it may know nothing of an object that has ended."""
    misses: int = 0
    best: float = 0.0
    """The confidence of the sub-label that we set."""
    told: tuple[str, str | None] | None = None


class _ObjectError(Exception):
    """Frigate answers, but with an error about this one object."""


class Frigate(Output):
    """Labels an object again whenever Frigate has a better picture of it, and keeps the surest label."""

    def __init__(
        self, url: str, ca: Path | None, topic: str, kinds: Sequence[str], broker: Broker, shared: Shared
    ) -> None:
        self._client = HttpClient("--frigate", url, ca, _CERTIFICATE_ADVICE)
        if self._client.has_login:
            raise MoteError(f"--frigate takes no user or password. Set {USERNAME} and {PASSWORD} instead.")
        self.name, self._shared = f"Frigate at {self._client.host}", shared
        self._kinds = {kind.strip().lower() for listed in kinds for kind in listed.split(",")} - {""}
        self._objects: OrderedDict[str, _Tracked] = OrderedDict()
        self._due: dict[str, float] = {}
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._fault: str | None = None
        self._raised: Exception | None = None
        broker.subscribe(f"{topic}/events", self._hear)
        self._thread = threading.Thread(target=self._work, name="frigate", daemon=True)
        self._thread.start()

    def poll(self) -> str | None:
        if self._raised:
            raise self._raised
        return self._fault

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify()
        self._thread.join(2)

    def _hear(self, message: MQTTMessage) -> None:
        told = json.loads(message.payload)
        after = told["after"]
        name, kind = str(after["id"]), str(after["label"])
        if after.get("false_positive") or (self._kinds and kind.lower() not in self._kinds):
            return
        snapshot = (after.get("snapshot") or {}).get("frame_time", after.get("snapshot_time"))
        sub_label = after.get("sub_label")
        with self._changed:
            new = name not in self._objects
            tracked = self._objects.setdefault(name, _Tracked(name, str(after["camera"]), kind))
            self._objects.move_to_end(name)
            if new or snapshot != tracked.snapshot:
                self._due.setdefault(name, 0.0)
            tracked.snapshot, tracked.ended = snapshot, told["type"] == "end"
            tracked.has_snapshot = bool(after.get("has_snapshot"))
            tracked.sub_label = sub_label[0] if sub_label and isinstance(sub_label, list) else sub_label
            if len(self._objects) > MOST_OBJECTS:
                self._due.pop(self._objects.popitem(last=False)[0], None)
            self._changed.notify()

    def _work(self) -> None:
        pause = 0.0
        while tracked := self._next():
            try:
                self._label(tracked)
                self._fault, pause = None, 0.0
            except (_ObjectError, UnreadableImageError) as error:
                tracked.misses += 1
                if tracked.misses < _TRIES:
                    self._again(tracked, tracked.misses)
                elif tracked.has_snapshot or not tracked.ended:
                    self._fault = f"an object was left out: {error}. Check --frigate's address."
            except NotReadyError:
                self._again(tracked, 0.5)
            except (RequestError, MoteError) as error:
                self._fault = str(error)
                self._again(tracked, 0)
                self._closed.wait(pause := next_pause(pause))
            except Exception as error:  # for `poll` to raise
                self._raised = error
                return

    def _next(self) -> _Tracked | None:
        with self._changed:
            while not self._closed.is_set():
                name = min(self._due, key=self._due.__getitem__, default=None)
                wait = None if name is None else self._due[name] - time.monotonic()
                if name is not None and wait is not None and wait <= 0:
                    del self._due[name]
                    return self._objects[name]
                self._changed.wait(wait)
        return None

    def _again(self, tracked: _Tracked, seconds: float) -> None:
        with self._changed:
            if tracked.id in self._objects:
                self._due[tracked.id] = time.monotonic() + seconds

    def _label(self, tracked: _Tracked) -> None:
        if self._shared.model.serving is None:
            raise NotReadyError
        path = f"/api/events/{quote(tracked.id, safe='')}"
        picture = self._picture(path, tracked)
        answer, bundle = self._shared.model.classify(picture)
        ours = (known.name[:_LONGEST_SUB_LABEL] for known in self._shared.model.classes)
        free = not tracked.sub_label or tracked.sub_label in ours  # a face's name or a number plate stays
        surer = answer.label is not None and answer.confidence > tracked.best
        if answer.label is not None and surer:
            if free:
                score = min(answer.confidence, 1.0)
                fields = {"subLabel": answer.label[:_LONGEST_SUB_LABEL], "subLabelScore": score}
                self._request("POST", f"{path}/sub_label", json.dumps(fields))
            tracked.best = answer.confidence
        source = f"frigate/{tracked.camera}"
        self._shared.sent.append(SentPicture(source, time.time(), picture, bundle, answer))
        if (surer or not tracked.best) and tracked.told != (answer.state, answer.label):
            tracked.told = answer.state, answer.label
            about = {"source": source, "object": tracked.id, "object_label": tracked.kind, "bundle": bundle}
            self._shared.report(
                event("object_labelled", **about, **answer_fields(answer)), picture, source, answer.top
            )

    def _picture(self, path: str, tracked: _Tracked) -> Picture:
        """Frigate crops a snapshot only while it tracks the object. Its small thumbnail is always cropped."""
        reply = None
        if not tracked.ended:
            with suppress(_ObjectError):
                reply = self._request("GET", f"{path}/snapshot.jpg?crop=1&bbox=0&timestamp=0&quality=95")
        if reply is None or "max-age" in reply.headers.get("Cache-Control", ""):  # it has ended since
            reply = self._request("GET", f"{path}/thumbnail.jpg")
        return shrink(decode_image(reply.body, Path("snapshot")), _SHORT_SIDE).view(Whole)

    def _request(self, method: str, path: str, body: str | None = None) -> Reply:
        reply = self._client.request(method, path, body)
        if reply.status == 401:
            self._log_in()
            reply = self._client.request(method, path, body)
        if reply.status in (400, 404, 422, 500):
            raise _ObjectError(f"it answered with status {reply.status}")
        if reply.status != 200:
            advice = ". Its user needs the admin role." if reply.status == 403 else ""
            raise RequestError(f"it answered with status {reply.status}{advice}")
        return reply

    def _log_in(self) -> None:
        if not (user := os.environ.get(USERNAME)):
            raise RequestError(f"it asks for a login. Set {USERNAME} and {PASSWORD}.")
        login = json.dumps({"user": user, "password": os.environ.get(PASSWORD, "")})
        reply = self._client.request("POST", "/api/login", login)
        if reply.status != 200 or "Set-Cookie" not in reply.headers:
            raise RequestError(
                f"it refused the login with status {reply.status}. Check {USERNAME} and {PASSWORD}."
            )
        self._client.headers["Cookie"] = "; ".join(
            cookie.partition(";")[0] for cookie in reply.headers.get_list("Set-Cookie")
        )
