"""Appearing in Home Assistant, by its MQTT device discovery."""

import hashlib
import json
from collections.abc import Iterator
from importlib import metadata

from paho.mqtt.client import MQTTMessage

from mote_edge.runtime.integrations.broker import Broker
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.views import View
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Json

MOST_CLASS_SENSORS = 50
"""With more classes, their counts are only attributes of the total."""


class HomeAssistant(Output):
    """One device for each MQTT topic. Its sensors read what `Mqtt` retains."""

    name = "Home Assistant"

    def __init__(self, broker: Broker, shared: Shared, prefix: str) -> None:
        self._broker, self._shared = broker, shared
        self._config = _config_topic(broker, prefix)
        self._births = 0
        self._announced: object = None
        self._known: Json = {}
        """The components that Home Assistant may have, from the retained message and our own."""
        self.follow_views()
        self._unsent: dict[View, str] = {}
        shared.record.takes_pictures = True
        broker.subscribe(self._config, self._retained)
        broker.subscribe(f"{prefix}/status", self._birth)

    def follow_views(self) -> None:
        self._views = {(view.feed.name, view.region): view for view in self._shared.views}

    def announce(self, happened: Event) -> None:
        shows = happened["event"] in ("trigger_answered", "item", "inspected") or (
            happened["event"] == "label_changed"
            and happened["state"] != "empty"
            and not self._shared.totals.counting
        )
        if shows:
            self._unsent[self._views[happened["source"], happened.get("region")]] = happened["id"]

    def poll(self) -> None:
        client, topic = self._broker.client, self._broker.topic
        if not client.is_connected():
            return
        labels = [known.name for known in self._shared.model.classes]
        occasion = (
            self._broker.connections,
            self._births,
            labels[: MOST_CLASS_SENSORS + 1],
            self._shared.totals.counting,
            self._shared.views,
            self._shared.model.inspects,
        )
        if occasion != self._announced:
            self._announced = occasion
            self._discover(labels if len(labels) <= MOST_CLASS_SENSORS else [])
        if not client.want_write():  # on a slow link, only the newest picture goes
            while self._unsent:
                view, name = self._unsent.popitem()
                if (entry := self._shared.record.recent(name)) and (picture := entry.jpeg()):
                    client.publish(f"{topic}/picture/{view.name}", picture, retain=True)

    def _birth(self, message: MQTTMessage) -> None:
        self._births += message.payload == b"online"

    def _retained(self, message: MQTTMessage) -> None:
        if message.retain and message.payload:
            self._known = {**json.loads(message.payload)["components"], **self._known}
            self._births += 1

    def _discover(self, labels: list[str]) -> None:
        topic, version = self._broker.topic, metadata.version("mote-edge")
        components = {
            key: {**component, "unique_id": f"{_device(topic)}_{key}"}
            for view in self._shared.views
            for key, component in self._components(view, labels)
        }
        device = {"identifiers": [_device(topic)], "name": topic.replace("/", " "), "model": "mote-edge"}
        config = {
            "device": {**device, "sw_version": version},
            "origin": {"name": "mote-edge", "sw_version": version},
        }
        # A component that is only left out would stay. One with nothing but its platform is removed.
        known, self._known = self._known, components
        gone = {key: {"platform": each["platform"]} for key, each in known.items() if key not in components}
        if gone:
            self._publish({**config, "components": components | gone})
        self._publish({**config, "components": components})

    def _publish(self, config: Json) -> None:
        self._broker.client.publish(self._config, json.dumps(config), retain=True)

    def _components(self, view: View, labels: list[str]) -> Iterator[tuple[str, Json]]:
        topic = self._broker.topic
        current, totals = f"{topic}/current/{view.name}", f"{topic}/totals/{view.name}"
        online = [{"topic": f"{topic}/status"}]
        sees = {
            "topic": current,
            "value_template": "{{ 'offline' if value_json.state == 'lost' else 'online' }}",
        }
        live = {"availability": [*online, sees], "availability_mode": "all"}
        answer = {"platform": "sensor", "state_topic": current, **live}
        count = {"platform": "sensor", "state_topic": totals, "availability": online}
        count |= {"state_class": "total_increasing", "icon": "mdi:counter"}
        percent = "{{ None if value_json.confidence is none else (100 * value_json.confidence) | round(1) }}"
        components: dict[str, Json] = {
            "label": {
                **answer,
                "value_template": "{{ value_json.label or value_json.state }}",
                "json_attributes_topic": current,
                "icon": "mdi:label",
            },
            "confidence": {**answer, "value_template": percent, "unit_of_measurement": "%"},
            "total": {
                **count,
                "value_template": "{{ value_json.total }}",
                "json_attributes_topic": totals,
                "json_attributes_template": "{{ {'counts': value_json.counts} | to_json }}",
            },
            "last picture": {
                "platform": "image",
                "image_topic": f"{topic}/picture/{view.name}",
                "content_type": "image/jpeg",
                "availability": online,
            },
            "trigger": {
                "platform": "button",
                "command_topic": f"{topic}/trigger",
                "payload_press": json.dumps({"region": view.name}),
                **live,
            },
        }
        if view.name in self._shared.totals.counting:
            components["unknown items"] = {**count, "value_template": "{{ value_json.unknown }}"}
            components["total"]["json_attributes_template"] = (
                "{{ {'counts': value_json.counts, 'directions': value_json.directions} | to_json }}"
            )
            components["reset counts"] = {
                "platform": "button",
                "command_topic": f"{topic}/reset",
                "payload_press": view.name,
                "availability": online,
            }
        if self._shared.model.inspects:
            parts = {"state_topic": f"{topic}/parts/{view.name}", "availability": online}
            last, gauge = (
                "value_json.last.inspection",
                {"platform": "sensor", "state_class": "measurement", **parts},
            )
            components["last part"] = {
                **parts,
                "platform": "binary_sensor",
                "device_class": "problem",
                "value_template": f"{{{{ ('OFF' if {last}['pass'] else 'ON') "
                "if value_json.last else None }}",
            }
            components["defect score"] = {
                **gauge,
                "value_template": f"{{{{ {last}.score if value_json.last else None }}}}",
            }
            components["yield"] = {
                **gauge,
                "value_template": "{{ (100 * value_json['yield']) | round(1) "
                "if value_json['yield'] is number else None }}",
                "unit_of_measurement": "%",
            }
            for name in ("passed", "rejected"):
                components[f"{name} parts"] = {
                    **count,
                    **parts,
                    "value_template": f"{{{{ value_json.{name} }}}}",
                }
        for label in labels:
            quoted = json.dumps(label, ensure_ascii=False)  # Jinja reads it as a string, whatever it holds
            components[f"{label} count"] = {
                **count,
                "value_template": f"{{{{ value_json.counts.get({quoted}, 0) }}}}",
            }
        for name, component in components.items():
            shown = f"{view.name} {name}" if len(self._shared.views) > 1 else name
            yield _digest(f"{view.name}/{name}"), {**component, "name": shown[0].upper() + shown[1:]}


def remove_device(broker: Broker, prefix: str) -> None:
    """Take the device out of Home Assistant, and what it retained out of the broker."""
    retained: list[str] = []

    def note(message: MQTTMessage) -> None:
        if message.retain:
            retained.append(message.topic)

    for topic in ("status", "current/+", "totals/+", "parts/+", "picture/+"):
        broker.subscribe(f"{broker.topic}/{topic}", note)
    # The broker sends what it retains before it acknowledges the first of these.
    if not (
        broker.deliver(_config_topic(broker, prefix), "")
        and all(broker.deliver(each, "") for each in retained)
    ):
        raise MoteError(f"nothing was removed: {broker.poll() or 'the broker does not answer'}")


def _config_topic(broker: Broker, prefix: str) -> str:
    return f"{prefix}/device/{_device(broker.topic)}/config"


def _device(topic: str) -> str:
    return f"mote_edge_{_digest(topic)}"


def _digest(name: str) -> str:
    """Home Assistant's ids are ASCII, and names need not be."""
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:12]
