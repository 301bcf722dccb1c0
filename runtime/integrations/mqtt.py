"""Records, events, present labels, triggers and feedback over MQTT."""

import json
from contextlib import suppress
from typing import Any

from paho.mqtt.client import MQTTMessage

from mote_edge.runtime.integrations.broker import Broker
from mote_edge.runtime.integrations.lines import ROOM
from mote_edge.runtime.stream.feedback import Feedback
from mote_edge.runtime.stream.output import Labelled, Output
from mote_edge.runtime.stream.relay import LastFault, Relay
from mote_edge.runtime.stream.resetting import reset_totals
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.triggers import LONGEST_ID
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Json

_LARGEST_TRIGGER = 4096


class Mqtt(Output):
    """Publishes the stream's output. While the broker is away events are queued, and frames are dropped."""

    def __init__(
        self, broker: Broker, shared: Shared, feedback: Feedback | None = None, *, events_only: bool
    ) -> None:
        self.name, self._events_only, self._shared = broker.name, events_only, shared
        self._broker, self._client, self._topic = broker, broker.client, broker.topic
        self._slow = LastFault()
        self._backlog = 0
        self._retained: dict[str, object] = {}
        """For each topic, what its last message was made from."""
        self._answered: dict[tuple[str, str | None], int] = {}
        broker.subscribe(f"{self._topic}/trigger", self._trigger)
        broker.subscribe(f"{self._topic}/reset", self._reset)
        self._feedback = feedback
        # An old answer is looked up on the disk, for which the connection's thread must not wait.
        self._feedback_relay = Relay(self._give_feedback, ROOM)
        broker.subscribe(f"{self._topic}/feedback", self._feedback_relay.put)
        self.poll()  # or the last run's label would stand while the model loads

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
        if happened["event"] == "trigger_answered":
            self._answered[happened["source"], happened.get("region")] = happened["sequence"]

    def follow_views(self) -> None:
        """Take what the broker retains of a view that is gone out of it."""
        names = {view.name for view in self._shared.views}
        for topic in [each for each in self._retained if each.partition("/")[2] not in names]:
            del self._retained[topic]
            self._client.publish(f"{self._topic}/{topic}", qos=1, retain=True)

    def poll(self) -> str | None:
        if self._client.is_connected():
            for view, board in self._shared.boards.items():
                current = board.current()
                del current["age"], current["frame_age"]
                answered = self._answered.get((view.feed.name, view.region))
                reason = (current.get("inspection") or {}).get("reason")
                self._retain(
                    f"current/{view.name}", current, (current["state"], current["label"], answered, reason)
                )
                if self._shared.model.inspects:
                    parts = self._shared.verdicts.record(view.name)
                    self._retain(f"parts/{view.name}", parts, parts)
                totals = self._shared.totals.record(view.name)
                self._retain(f"totals/{view.name}", totals, totals)
        return self._slow.cause

    def close(self) -> None:
        self._feedback_relay.close()

    def _retain(self, topic: str, record: Json, made_from: object) -> None:
        if self._retained.get(topic) != (self._broker.connections, made_from):
            self._retained[topic] = self._broker.connections, made_from
            self._client.publish(f"{self._topic}/{topic}", json.dumps(record), retain=True)

    def _trigger(self, message: MQTTMessage) -> None:
        if message.retain:  # an old request, which the broker would repeat at every connection
            return
        fields: Json = {}
        try:
            fields = _fields(message.payload)
            self._shared.triggers.ask(fields).add_done_callback(lambda reply: self._answer(reply.result()))
        except MoteError as error:
            request = fields.get("request")
            request = request if len(str(request)) <= LONGEST_ID else None
            self._answer({"request": request, "reason": "bad_request", "error": str(error)})

    def _reset(self, message: MQTTMessage) -> None:
        """An empty message resets all views' totals, and a view's name its own."""
        name = message.payload[:_LARGEST_TRIGGER].decode("utf-8-sig", errors="replace").strip()
        if not (views := [view for view in self._shared.views if name in ("", view.name)]):
            self._answer({"request": None, "reason": "bad_request", "error": "no such region to reset"})
        elif not message.retain:
            reset_totals(self._shared, views)

    def _give_feedback(self, message: MQTTMessage) -> None:
        if message.retain:
            return
        fields: Json = {}
        with suppress(ValueError, AttributeError, RecursionError):
            fields = dict(json.loads(message.payload[:_LARGEST_TRIGGER].decode("utf-8-sig")).items())
        try:
            if self._feedback is None:
                raise MoteError("teaching is off. Start the stream with --teach.")
            reply = self._feedback.give(fields)
        except (MoteError, OSError) as error:
            reply = {
                "id": str(fields.get("id"))[:LONGEST_ID] if "id" in fields else None,
                "error": str(error),
            }
        self._client.publish(f"{self._topic}/feedback/answers", json.dumps(reply), qos=1)

    def _answer(self, reply: Json) -> None:
        self._client.publish(f"{self._topic}/answers", json.dumps(reply), qos=1)


def _fields(payload: bytes | bytearray) -> dict[str, Any]:
    """A JSON object has the trigger's fields. Any other text is the caller's id."""
    if len(payload) <= _LARGEST_TRIGGER:
        with suppress(ValueError, RecursionError):
            text = payload.decode("utf-8-sig").strip()
            return dict(json.loads(text)) if text.startswith("{") else {"request": text or None}
    raise MoteError(
        'a trigger is empty, an id, or a JSON object such as {"request": "sale-17"}, within 4 KiB.'
    )
