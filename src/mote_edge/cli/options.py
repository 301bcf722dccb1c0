"""Flags and wording that several commands share."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mote_edge.runtime.pipeline import Setup

DEFAULT_MODEL = Path("mote-model")
DEFAULT_BUNDLE = Path("mote-bundle")


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f'"{text}" is not a whole number from {least} to {most:,}')
        return int(text)

    return parse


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


def add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        default="auto",
        metavar="NAME",
        help="auto (default), tensorrt, onnxruntime, onnxruntime-cuda or onnxruntime-tensorrt",
    )
    parser.add_argument(
        "--threads", type=whole_number(1, 1024), metavar="N", help="CPU threads (default: one a core)"
    )
    add_json(parser)


def setup_from(arguments: Namespace) -> Setup:
    """Read the flags of `add_runtime`."""
    from mote_edge.runtime.pipeline import Setup

    return Setup(arguments.backend, arguments.threads)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and nothing else, on standard output"
    )
