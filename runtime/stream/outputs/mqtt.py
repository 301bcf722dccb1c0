"""Records and events for an MQTT broker."""

import json
import os
import secrets
import socket
import ssl
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from mote_edge.runtime.stream.outputs.lines import ROOM
from mote_edge.runtime.stream.outputs.output import Labelled, Output
from mote_edge.runtime.stream.outputs.relay import LastFault
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event

USERNAME, PASSWORD = "MOTE_EDGE_MQTT_USERNAME", "MOTE_EDGE_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 10
_PATIENCE_S = 2.0


class Mqtt(Output):
    """Events wait for a broker that is away, up to a limit. Frames are worth sending only now."""

    def __init__(self, url: str, *, events_only: bool, ca: Path | None, certificate: Path | None) -> None:
        secure, host, port, self._topic = _parse(url)
        self.name, self._events_only = url, events_only
        self._away: str | None = None
        self._slow = LastFault()
        self._backlog = 0
        self._tried = threading.Event()
        # Named, so that the broker ends a broken connection at once: its will must not follow "online".
        client = self._client = Client(CallbackAPIVersion.VERSION2, f"mote{secrets.token_hex(8)}")
        if secure:
            client.tls_set_context(_tls(ca, certificate))
        elif ca or certificate:
            raise MoteError("--mqtt-ca and --mqtt-cert are for TLS. Begin --mqtt with mqtts://.")
        if username := os.environ.get(USERNAME):
            client.username_pw_set(username, os.environ.get(PASSWORD))
        client.will_set(f"{self._topic}/status", "offline", qos=1, retain=True)
        client.max_queued_messages_set(ROOM)
        client.reconnect_delay_set(1, 4)
        client.on_connect, client.on_connect_fail = self._connected, self._unreachable
        client.on_disconnect = self._disconnected
        client.connect_async(host, port, _KEEPALIVE_S)
        client.loop_start()
        self._tried.wait(_PATIENCE_S)  # so that the first frames are not lost

    def write(self, labelled: Labelled) -> None:
        if self._events_only or not self._client.is_connected():
            return
        # paho would keep all that a stalled broker does not read.
        self._backlog = self._backlog + 1 if self._client.want_write() else 0
        if self._backlog > ROOM:
            self._slow.failed("the broker does not keep up, so some frames are left out")
        else:
            self._slow.succeeded()
            self._client.publish(f"{self._topic}/frames", json.dumps(labelled.record()))

    def announce(self, happened: Event) -> None:
        self._client.publish(f"{self._topic}/events", json.dumps(happened), qos=1)

    def poll(self) -> str | None:
        return self._away or self._slow.cause

    def close(self) -> None:
        goodbye = self._client.publish(f"{self._topic}/status", "offline", qos=1, retain=True)
        said = False
        if goodbye.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
            with suppress(RuntimeError):  # the connection broke meanwhile
                goodbye.wait_for_publish(_PATIENCE_S)
                said = goodbye.is_published()
        if not said and (connection := self._client.socket()):
            with suppress(OSError):  # a clean goodbye would cancel the last will
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # type: ignore[arg-type]
        self._client.disconnect()
        if said:
            self._client.loop_stop()

    def _connected(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            self._away = f"the broker refused: {reason}. Check {USERNAME} and {PASSWORD}."
        else:
            self._away = None
            client.publish(f"{self._topic}/status", "online", retain=True)
        self._tried.set()

    def _unreachable(self, *_: Any) -> None:
        error = sys.exc_info()[1]  # paho calls this as it handles the error, but does not pass it
        self._away = f"cannot reach the broker: {getattr(error, 'strerror', None) or error}"
        self._tried.set()

    def _disconnected(self, *_: Any) -> None:
        self._away = self._away or "the broker closed the connection, or stopped answering"
        self._tried.set()


def _parse(url: str) -> tuple[bool, str, int, str]:
    if "@" in url:
        raise MoteError(f"--mqtt takes no user or password. Set {USERNAME} and {PASSWORD} instead.")
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        topic = unquote(parts.path).strip("/") or f"mote-edge/{socket.gethostname()}"
        if parts.scheme in _PORTS and parts.hostname and not set("+#?") & set(url + topic):
            parts.hostname.encode("idna")
            return parts.scheme == "mqtts", parts.hostname, parts.port or _PORTS[parts.scheme], topic
    raise MoteError("--mqtt must be mqtt://HOST[:PORT][/TOPIC], or mqtts:// for TLS, with no +, # or ?.")


def _tls(ca: Path | None, certificate: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise MoteError(f"cannot use {ca}: {error.strerror}. Give --mqtt-ca a PEM certificate.") from error
    try:
        if certificate:
            context.load_cert_chain(certificate, password="")
    except OSError as error:
        raise MoteError(
            f"cannot use {certificate}: {error.strerror}. "
            "Give --mqtt-cert one PEM file with the certificate and its key, unencrypted."
        ) from error
    return context
