"""Flags and wording that several commands share."""

from __future__ import annotations

import os
import shlex
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.system.errors import MoteError

if TYPE_CHECKING:
    from mote_edge.runtime.device.pipeline import Setup

DEFAULT_MODEL = Path("mote-model")
DEFAULT_BUNDLE = Path("mote-bundle")
SWITCH: dict[str, Any] = {"action": BooleanOptionalAction, "default": False}
"""For a flag that a settings file may turn on: --no-FLAG turns it off again."""


class UsageError(Exception):
    """Words that a command cannot parse."""

    def __init__(self, message: str, command: str) -> None:
        super().__init__(message)
        self.command = command


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A shortened flag would stop working as soon as another flag began the same way.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(hide_passwords(message), self.prog)


def number(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise ArgumentTypeError(f'"{text[:40]}" is not a number from {least:g} to {most:,g}')

    return parse


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) <= 20 and least <= int(text) <= most):
            raise ArgumentTypeError(f'"{text[:40]}" is not a whole number from {least} to {most:,}')
        return int(text)

    return parse


def share(text: str) -> float:
    """Read 0.02 or 2%."""
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ArgumentTypeError(
            f'"{text[:40]}" is not a number from 0 to 1, such as 0.02, or a share such as 2%'
        )
    return value


def next_step(command: str, flag: str, folder: Path) -> str:
    """Spell a command that a user can paste."""
    default = {"--model": DEFAULT_MODEL, "--bundle": DEFAULT_BUNDLE}[flag]
    named = "" if folder == default else f" {flag} {shlex.quote(str(folder))}"
    return f"Next: mote-edge {command}{named}"


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        default=DEFAULT_MODEL,
        metavar="DIR",
        help="the model folder (default: %(default)s)",
    )


def add_bundle(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bundle",
        type=Path,
        default=DEFAULT_BUNDLE,
        metavar="DIR",
        help="the bundle folder (default: %(default)s)",
    )


def add_backend(parser: ArgumentParser, *, several_backends: bool = False) -> None:
    names = "auto (default), tensorrt, onnxruntime, openvino, onnxruntime-cuda or onnxruntime-tensorrt"
    parser.set_defaults(backend="auto")
    if several_backends:
        described = f"{names}; several take turns"
        parser.add_argument(
            "--backend", dest="backends", action="extend", nargs="+", metavar="NAME", help=described
        )
    else:
        parser.add_argument("--backend", metavar="NAME", help=names)
    parser.add_argument(
        "--threads", type=whole_number(1, 1024), metavar="N", help="CPU threads (default: one a core)"
    )


def add_runtime(parser: ArgumentParser, *, several_backends: bool = False) -> None:
    add_backend(parser, several_backends=several_backends)
    parser.add_argument(
        "--threshold",
        type=share,
        metavar="X",
        help="below this confidence, from 0 to 1, a picture is unknown (default: 0.3; 0 rejects nothing)",
    )
    for flag, dest, does in (("--only", "only", "answer only"), ("--except", "exclude", "never answer")):
        parser.add_argument(
            flag,
            dest=dest,
            action="append",
            metavar="CLASSES",
            help=f"{does} these classes: names with commas between, or a file with one a line",
        )
    add_json(parser)


def setup_from(arguments: Namespace) -> Setup:
    """Read the flags of `add_runtime`."""
    from mote_edge.runtime.device.pipeline import Setup
    from mote_edge.runtime.heads.label.choices import Choices

    on_the_page = getattr(arguments, "teach", False) and not {"only", "except"} & arguments.typed
    choices = Choices(
        threshold=arguments.threshold,
        only=None if arguments.only is None else [listed_classes(text) for text in arguments.only],
        exclude=[listed_classes(text) for text in arguments.exclude or ()],
        # An update or the page may take a listed class away, and the stream must start again after that.
        strict=not (getattr(arguments, "watch", False) or on_the_page),
    )
    return Setup(arguments.backend, arguments.threads, choices)


def listed_classes(text: str) -> str:
    """Give the text of the file that a list of classes names, or else the list itself."""
    if not os.path.isfile(text):  # noqa: PTH113 (pathlib raises for a list that is too long to be a name)
        return text
    try:
        return Path(text).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise MoteError(f"{text} is not UTF-8 text. Save it as UTF-8, with one class a line.") from None


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        type=Path,
        action="append",
        default=[],
        metavar="KEY",
        help="accept only bundles signed for this public key; repeat it for more",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", **SWITCH, help="print JSON, and nothing else, on standard output")
