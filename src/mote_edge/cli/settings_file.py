"""A command's flags from a TOML file."""

from __future__ import annotations

import difflib
import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from mote_edge.runtime.system.errors import MoteError


def apply_settings(path: Path, parser: ArgumentParser, arguments: Namespace) -> None:
    """Set each flag that the file names and the command line does not. Its keys are the flags' names."""
    actions = {
        flag.removeprefix("--"): action
        for action in parser._actions
        for flag in action.option_strings
        if action.dest not in ("help", "config")
    }
    typed = {word.partition("=")[0] for word in arguments.words}
    for key, value in _read(path).items():
        action = actions.get(key.replace("_", "-"))
        if action is None:
            guesses = difflib.get_close_matches(key, actions, n=1)
            fix = f'Did you mean "{guesses[0]}"?' if guesses else f"See `{parser.prog} --help` for the flags."
            raise MoteError(f'{path} has an unknown key, "{key}". Keys are flags without their dashes. {fix}')
        if typed.isdisjoint(action.option_strings):
            try:
                _apply(action, value, parser, arguments)
            except ArgumentTypeError as error:
                raise MoteError(f'{path} has a wrong "{key}": {error}.') from error


def _read(path: Path) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
        raise MoteError(f'{path} is not TOML in UTF-8: {error}. Write lines such as source = "0".') from error


def _apply(action: Action, value: object, parser: ArgumentParser, arguments: Namespace) -> None:
    if isinstance(value, bool) and action.nargs in (0, "?"):
        if value:
            action(parser, arguments, action.const)
        return
    if action.nargs == 0:
        raise ArgumentTypeError("it must be true or false, with no quotes")
    values = [_convert(action, each) for each in (value if isinstance(value, list) else [value])]
    if action.nargs in ("+", "*"):
        action(parser, arguments, values)
    elif len(values) == 1 or type(action).__name__ == "_AppendAction":
        for each in values:
            action(parser, arguments, each)
    else:
        raise ArgumentTypeError("it takes one value, not a list")


def _convert(action: Action, value: object) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ArgumentTypeError("it must be text in quotes, or a number")
    text = os.path.expanduser(str(value))  # noqa: PTH111, as a shell would; a Path would spoil an address
    try:
        converted = action.type(text) if callable(action.type) else text
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error
    if action.choices and converted not in action.choices:
        raise ArgumentTypeError(f"it must be one of {', '.join(map(str, action.choices))}")
    return converted
