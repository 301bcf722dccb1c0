"""A connection to an MQTT broker, which comes back by itself."""

import logging
import os
import re
import secrets
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from mote_edge.runtime.integrations.lines import ROOM
from mote_edge.runtime.stream.output import Link
from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)

USERNAME, PASSWORD = "MOTE_EDGE_MQTT_USERNAME", "MOTE_EDGE_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 10
_PATIENCE_S = 2.0
_MISSING_EXTENSION = (85, 86, 89, 92)
"""OpenSSL's codes for a certificate without a key identifier, critical constraints or a key usage."""


class Broker(Link):
    """The connection. It publishes `online` and `offline` to `TOPIC/status`, unless it is a `visitor`."""

    def __init__(
        self,
        url: str,
        ca: Path | None = None,
        certificate: Path | None = None,
        *,
        state: Path,
        visitor: bool = False,
    ) -> None:
        secure, host, port, topic = parse_broker(url)
        self.topic = topic or f"mote-edge/{_lasting_name(state)}"
        self.name, self._visitor = hide_passwords(url), visitor
        self.connections = 0
        """How many there have been. After a new one, retained messages must be sent again."""
        self._away: str | None = None
        self._tried = threading.Event()
        self._subscriptions: list[str] = []
        self._subscribing = threading.Lock()
        # Named, so that the broker ends a broken connection at once: its will must not follow "online".
        client = self.client = Client(CallbackAPIVersion.VERSION2, f"mote{secrets.token_hex(8)}")
        if secure:
            client.tls_set_context(_tls(ca, certificate))
        elif ca or certificate:
            raise MoteError("--mqtt-ca and --mqtt-cert are for TLS. Begin --mqtt with mqtts://.")
        self._login = f"{USERNAME} and {PASSWORD}"
        if (login := _split(url)).username:
            self._login = "the user and the password"
            client.username_pw_set(unquote(login.username), login.password and unquote(login.password))
        elif username := os.environ.get(USERNAME):
            client.username_pw_set(username, os.environ.get(PASSWORD))
        if not visitor:
            client.will_set(f"{self.topic}/status", "offline", qos=1, retain=True)
        client.max_queued_messages_set(ROOM)
        client.reconnect_delay_set(1, 4)
        client.on_connect, client.on_connect_fail = self._connected, self._unreachable
        client.on_disconnect, client.on_socket_open = self._disconnected, _send_at_once
        client.connect_async(host, port, _KEEPALIVE_S)
        client.loop_start()
        self._tried.wait(_PATIENCE_S)  # so that the first frames are not lost

    def subscribe(self, topic: str, handle: Callable[[MQTTMessage], None]) -> None:
        """`handle` is called on the connection's thread, and must not wait."""

        def deliver(_client: Client, _data: Any, message: MQTTMessage) -> None:
            try:
                handle(message)
            except Exception as error:  # it would end the connection for good
                log.warning("a message on %s was left out: %r", topic, error)

        self.client.message_callback_add(topic, deliver)
        with self._subscribing:
            self._subscriptions.append(topic)
            if self.client.is_connected():
                self.client.subscribe(topic, qos=1)

    def deliver(self, topic: str, payload: str, *, retain: bool = True) -> bool:
        """Publish, and wait briefly for the broker to say that it has the message."""
        message = self.client.publish(topic, payload, qos=1, retain=retain)
        if message.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
            with suppress(RuntimeError):  # the connection broke meanwhile
                message.wait_for_publish(_PATIENCE_S)
                return message.is_published()
        return False

    def state(self) -> tuple[bool, str]:
        if self.client.is_connected():
            return True, f"connected. It publishes under {self.topic}/."
        return False, self._away or "connecting."

    def test(self) -> str:
        if not (self.client.is_connected() and self.deliver(f"{self.topic}/test", "test", retain=False)):
            raise MoteError(self._away or "the broker did not confirm the message.")
        return f"the broker has taken a message on {self.topic}/test."

    def poll(self) -> str | None:
        return self._away

    def close(self) -> None:
        said = (
            self.client.is_connected() if self._visitor else self.deliver(f"{self.topic}/status", "offline")
        )
        if not said and (connection := self.client.socket()):
            with suppress(OSError):  # a clean goodbye would cancel the last will
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # type: ignore[arg-type]
        self.client.disconnect()
        if said:
            self.client.loop_stop()

    def _connected(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            self._away = f"the broker refused: {reason}. Check {self._login}."
        else:
            with self._subscribing:
                for topic in self._subscriptions:
                    client.subscribe(topic, qos=1)
            if not self._visitor:
                client.publish(f"{self.topic}/status", "online", retain=True)
            self._away = None
            self.connections += 1
        self._tried.set()

    def _unreachable(self, *_: Any) -> None:
        error = sys.exc_info()[1]  # paho calls this as it handles the error, but does not pass it
        self._away = f"cannot reach the broker: {getattr(error, 'strerror', None) or error}"
        if isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in _MISSING_EXTENSION:
            self._away = (
                f"the broker's certificate is refused: {error.verify_message}, which Python 3.13 requires. "
                "Make the authority and the certificate again, as docs/integrations.md shows."
            )
        self._tried.set()

    def _disconnected(self, *_: Any) -> None:
        self._away = self._away or "the broker closed the connection, or stopped answering"
        self._tried.set()


def _send_at_once(_client: Client, _data: Any, connection: Any) -> None:
    """Turn Nagle's algorithm off, as it could hold a trigger's answer back for 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _split(url: str) -> SplitResult:
    return urlsplit(url if "://" in url else f"mqtt://{url}")


def parse_broker(url: str) -> tuple[bool, str, int, str]:
    """Give whether an address asks for TLS, and its host, port and topic."""
    with suppress(ValueError):
        parts = _split(url)
        topic = unquote(parts.path).strip("/")
        if (
            parts.scheme in _PORTS
            and parts.hostname
            and not set("+#?") & set(url + topic)
            and "@" not in topic
        ):
            parts.hostname.encode("idna")
            return parts.scheme == "mqtts", parts.hostname, parts.port or _PORTS[parts.scheme], topic
    raise MoteError("--mqtt must be mqtt://HOST[:PORT][/TOPIC], or mqtts:// for TLS, with no +, # or ?.")


def _lasting_name(state: Path) -> str:
    """Give the host's name. Each new container gets another, so its first is kept in the state folder."""
    name, file = socket.gethostname(), state / "name"
    if not (re.fullmatch("[0-9a-f]{12}", name) or "KUBERNETES_SERVICE_HOST" in os.environ):
        return name
    try:
        if file.exists() and (
            kept := re.fullmatch(r"\s*([\w.-]+)\s*", file.read_text("utf-8-sig", "replace"))
        ):
            return kept[1]
        state.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{name}\n")
    except OSError as error:
        raise MoteError(
            f"this container's name will not last, and {file} cannot keep it: {error.strerror}. "
            "End --mqtt with a topic, as in mqtt://broker/till-1, or give --state a folder in a volume."
        ) from error
    log.info("the MQTT topic's name is kept in %s, which must be in a volume to outlast the container", file)
    return name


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
