"""Posting each event to a web address, in order, until it is taken."""

import json
import logging
import os
import threading

from mote_edge.runtime.integrations.backoff import next_pause
from mote_edge.runtime.integrations.http_client import HttpClient, RequestError
from mote_edge.runtime.stream.output import Link
from mote_edge.runtime.stream.record.writer import Writer
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event, event
from mote_edge.runtime.system.wording import count

log = logging.getLogger(__name__)

TOKEN = "MOTE_EDGE_WEBHOOK_TOKEN"
_BAD_EVENT = (400, 413, 422)
"""Statuses that refuse the event itself. It is dropped after `_TRIES`, so that the next can go."""
_TRIES = 3
_CLOSING_S = 3.0


class Webhook(Link):
    def __init__(self, client: HttpClient, writer: Writer) -> None:
        self._client, self._writer, self._outbox = client, writer, writer.outbox
        self.name = f"webhook at {self._client.host}"  # the path is often the secret
        if token := os.environ.get(TOKEN, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise MoteError(f"{TOKEN} must be one line of ASCII.")
            self._client.headers["Authorization"] = f"Bearer {token}"
        self._fault: str | None = None
        self._delivered = False
        self._closed = threading.Event()
        writer.serve_webhook(True)
        self._thread = threading.Thread(target=self._work, name="webhook", daemon=True)
        self._thread.start()

    def announce(self, happened: Event) -> None:
        with self._outbox.changed:
            self._outbox.unsent.append((happened["sequence"], json.dumps(happened)))
            self._outbox.changed.notify()
        self._writer.wake()

    def state(self) -> tuple[bool, str]:
        waiting = f"{count(len(self._outbox.unsent), 'event')} to be delivered."
        if self._fault:
            return False, f"{self._fault}. {waiting}"
        return True, "it took the last event." if self._delivered else "nothing has been sent yet."

    def test(self) -> str:
        status, fault = self._post(json.dumps(event("test")))
        if fault:
            raise MoteError(f"{fault}.")
        return f"it took a test event, and answered with status {status}."

    def poll(self) -> str | None:
        return self._fault

    def close(self) -> None:
        with self._outbox.changed:
            self._closed.set()
            self._outbox.changed.notify()
        self._thread.join(_CLOSING_S)

    def _work(self) -> None:
        outbox, pause, refusals = self._outbox, 0.0, 0
        while True:
            with outbox.changed:
                outbox.changed.wait_for(lambda: outbox.unsent or self._closed.is_set())
                if not outbox.unsent:
                    return
                sequence, body = outbox.unsent[0]
            status, fault = self._post(body)
            refusals += status in _BAD_EVENT
            if refusals == _TRIES:
                log.warning(
                    "%s refused event %d with status %d, so it is left out", self.name, sequence, status
                )
            elif fault:
                if status not in _BAD_EVENT:
                    self._fault = fault
                if self._closed.wait(pause := next_pause(pause)):
                    return
                continue
            self._fault, self._delivered, pause, refusals = None, not fault, 0.0, 0
            with outbox.changed:
                if outbox.unsent and outbox.unsent[0][0] == sequence:  # unless newer ones pushed it out
                    outbox.unsent.popleft()
            self._writer.wake()

    def _post(self, body: str) -> tuple[int, str | None]:
        try:
            status = self._client.request("POST", body=body).status
        except RequestError as error:
            return 0, str(error)
        return status, None if 200 <= status < 300 else f"it answered with status {status}"
