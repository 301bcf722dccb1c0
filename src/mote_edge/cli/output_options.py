"""The flags that say where answers go, for `stream` and `serve`."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.options import SWITCH, number, share, whole_number
from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.outputs import OutputSettings

DEFAULT_PORT = 8080
_ASKERS = ("http", "mqtt", "modbus")
_NEEDS = {
    "save-quota": ("save-unknown",),
    **dict.fromkeys(("http-host", "http-cert", "teach"), ("http",)),
    "http-cert-key": ("http-cert",),
    "modbus-allow": ("modbus",),
    **dict.fromkeys(("preset", "backbone", "for-precision"), ("teach",)),
    **dict.fromkeys(
        ("mqtt-ca", "mqtt-cert", "home-assistant", "home-assistant-remove", "frigate"), ("mqtt",)
    ),
    "home-assistant-prefix": ("home-assistant", "home-assistant-remove"),
    **dict.fromkeys(("frigate-ca", "frigate-topic", "frigate-objects"), ("frigate",)),
    **dict.fromkeys(("trigger-only", "trigger-timeout", "trigger-delay"), _ASKERS),
}
"""Each flag that does nothing without one of these others."""


def add_outputs(parser: ArgumentParser, *, serving: bool) -> None:
    add = parser.add_argument_group("outputs").add_argument
    add("--jsonl", type=Path, metavar="FILE", help="add JSON Lines to a file")
    add("--csv", type=Path, metavar="FILE", help="add rows to a CSV file")
    add("--events-only", **SWITCH, help="write events, and no record for each frame")
    add("--video", type=Path, metavar="FILE", help="write a video with the labels drawn on it")
    add("--window", **SWITCH, help="show a window for each source; q stops")
    add("--save-unknown", type=Path, metavar="DIR", help="keep distinct pictures whose state is unknown")
    add(
        "--save-quota",
        type=number(0.01, 10**6),
        metavar="MB",
        help="past this, the oldest of them gives way (default: 500)",
    )

    _add_record(parser)
    add = parser.add_argument_group("other programs").add_argument
    served = "a live page, /classify, /trigger and /healthz"
    if serving:
        served = f"here (default: {DEFAULT_PORT}, which --teach opens to the network)"
    add(
        "--http",
        type=_address(0),
        metavar="[HOST:]PORT",
        help=f"serve {served}; on 127.0.0.1 unless HOST is given. Beyond loopback, callers need the key or "
        "the secret: from the bundle's .taught folder, or MOTE_EDGE_HTTP_KEY and MOTE_EDGE_HTTP_SECRET",
    )
    add(
        "--http-host",
        action="append",
        type=_host,
        metavar="NAME",
        help="answer to this name, beside the machine's own and numeric addresses; repeat it for more",
    )
    add("--http-cert", type=Path, metavar="FILE", help="serve HTTPS, with this PEM certificate")
    add("--http-cert-key", type=Path, metavar="FILE", help="its private key, if that is in another file")
    add(
        "--teach",
        **SWITCH,
        help="learn from feedback, and let whoever has the secret teach and set it up on the page",
    )
    add(
        "--for-precision",
        type=_precision,
        metavar="X",
        help="raise the threshold to where feedback shows that so many answers are right, such as 99%%",
    )
    add("--webhook", metavar="URL", help="post each event here, in order, until it is taken")
    add("--mqtt", metavar="URL", help="publish to mqtt://HOST[:PORT][/TOPIC], or mqtts:// for TLS")
    add("--mqtt-ca", type=Path, metavar="FILE", help="the authority that signed the broker's certificate")
    add("--mqtt-cert", type=Path, metavar="FILE", help="this device's certificate and key")
    add("--home-assistant", **SWITCH, help="appear in Home Assistant, through --mqtt")
    add("--home-assistant-remove", **SWITCH, help="take the device out of Home Assistant, and stop")
    add(
        "--home-assistant-prefix",
        type=_topic,
        metavar="TOPIC",
        help="for discovery (default: homeassistant)",
    )
    add(
        "--modbus",
        type=_address(1),
        metavar="[HOST:]PORT",
        help="serve Modbus TCP; on 127.0.0.1 unless HOST is given",
    )
    add(
        "--modbus-allow",
        action="append",
        type=_network,
        metavar="ADDRESS[/BITS]",
        help="a PLC or a network that may connect, beside this machine; repeat it for more",
    )
    add("--frigate", metavar="URL", help="set sub-labels on the objects that Frigate tells of through --mqtt")
    add("--frigate-objects", action="append", metavar="KINDS", help="only these, such as cat,dog")
    add("--frigate-topic", type=_topic, metavar="TOPIC", help="Frigate's topic_prefix (default: frigate)")
    add("--frigate-ca", type=Path, metavar="FILE", help="Frigate's own certificate, for https://")


def _add_record(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the record, which `mote-edge history` reads").add_argument
    add("--state", type=Path, metavar="DIR", help="keep it here, with the totals (default: mote-state)")
    add(
        "--record",
        action=BooleanOptionalAction,
        help="keep it on the disk (default: for cameras and serve, and with --state or --webhook)",
    )
    add(
        "--record-days", type=number(0.001, 36_500), metavar="DAYS", help="delete older entries (default: 30)"
    )
    add(
        "--record-quota",
        type=number(0.1, 10**7),
        metavar="MB",
        help="past this, the oldest pictures give way; at most as much is written in a day (default: 500)",
    )
    add("--record-pictures", action=BooleanOptionalAction, help="write pictures too (default: yes)")
    add("--name", type=_name, help="the device's name in a fleet; it is remembered")


def outputs_from(arguments: Namespace) -> OutputSettings:
    """Read the flags of `add_outputs`, and name any flag that would do nothing."""
    from mote_edge.outputs import OutputSettings

    if local := arguments.serving and arguments.http is None:  # a phone must reach a device that it sets up
        arguments.http = "0.0.0.0" if arguments.teach else "127.0.0.1", DEFAULT_PORT
    if "mqtt" in arguments.typed and "@" in (arguments.mqtt or ""):  # every user can read a command line
        raise MoteError(
            "--mqtt takes no user or password. Put the address in the settings file, "
            "or set MOTE_EDGE_MQTT_USERNAME and MOTE_EDGE_MQTT_PASSWORD."
        )
    given = {name.replace("_", "-") for name, value in vars(arguments).items() if _is_given(value)}
    for flag, needs in _NEEDS.items():
        if flag in given and given.isdisjoint(needs):
            others = " or ".join(f"--{other}" for other in needs)
            raise MoteError(f"--{flag} does nothing without {others}. Give that too, or leave it out.")
    if {"for-precision", "find"} <= given:
        raise MoteError("--for-precision is for whole pictures. With --find, give a --threshold.")
    if arguments.record is False and (kept := sorted(given & {"state", "webhook"})):
        raise MoteError(f"--{kept[0]} needs the record on the disk. Leave out either it or --no-record.")
    names = (each.name for each in fields(OutputSettings))
    settings = OutputSettings(
        **{name: getattr(arguments, name) for name in names if name.replace("_", "-") in given}
    )
    return replace(settings, http_local=local, record_pictures=arguments.record_pictures is not False)


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != ""


def _address(least: int) -> Callable[[str], tuple[str, int]]:
    def parse(text: str) -> tuple[str, int]:
        host, _, port = text.rpartition(":")
        return host.strip("[]") or "127.0.0.1", whole_number(least, 65535)(port)

    return parse


def _host(text: str) -> str:
    if not (name := re.fullmatch(r"(?:https?://)?([\w.-]+)(?::\d+)?/?", text.strip(), re.ASCII)):
        raise ArgumentTypeError(f'"{text}" is not one host\'s name, such as till1.local')
    return name[1]


def _precision(text: str) -> float:
    if not 0.5 <= (precision := share(text)) <= 0.999:
        raise ArgumentTypeError(f'"{text[:40]}" is not from 50% to 99.9%')
    return precision


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name := text.strip()):
        raise ArgumentTypeError(f'"{text[:80]}" is not up to 64 letters, digits, spaces, dots, - and _')
    return name


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text.strip(), strict=False)
    except ValueError:
        raise ArgumentTypeError(
            f'"{text}" is not a numeric address such as 192.0.2.7 or 192.0.2.0/24'
        ) from None


def _topic(text: str) -> str:
    if not re.fullmatch(r"[^+#]+", topic := text.strip("/ ")) or not topic.isprintable():
        raise ArgumentTypeError(f'"{text}" is not a topic without + or #')
    return topic
