"""A command's flags from a TOML file."""

import difflib
import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mote_edge.cli.options import UsageError
from mote_edge.runtime.system.errors import MoteError


def apply_settings(
    path: Path, parser: ArgumentParser, arguments: Namespace, spread: Collection[str] = ()
) -> None:
    """Parse the command line again, with each flag that the file names and that was not typed.

    A list repeats its flag, unless that is in `spread`: those take all their values at once.
    """
    words = arguments.words[len(parser.prog.split()) - 1 :]
    typed = {word.partition("=")[0].replace("--no-", "--") for word in words}
    flags = set(re.findall(r"\[--(?!config|no-)([\w-]+)", parser.format_usage()))
    for key, value in _read(path).items():
        if (name := key.replace("_", "-")) not in flags:
            guesses = difflib.get_close_matches(key, flags, n=1)
            fix = f'Did you mean "{guesses[0]}"?' if guesses else f"See `{parser.prog} --help` for the flags."
            raise MoteError(f'{path} has an unknown key, "{key}". Keys are flags without their dashes. {fix}')
        if f"--{name}" not in typed:
            try:
                words = words + _as_typed(f"--{name}", value, parser, spread=name in spread)
            except (UsageError, ValueError) as error:
                cause = re.sub(r"^argument \S+: ", "", str(error))
                cause = re.sub(
                    "ignored explicit argument.*", "it must be true or false, with no quotes", cause
                )
                raise MoteError(f'{path} has a wrong "{key}": {cause}.') from error
    vars(arguments).update(vars(parser.parse_args(words)))


def _read(path: Path) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
        raise MoteError(f'{path} is not TOML in UTF-8: {error}. Write lines such as source = "0".') from error


def _as_typed(flag: str, value: object, parser: ArgumentParser, *, spread: bool) -> list[str]:
    """Spell a setting as words, and try them."""
    if isinstance(value, bool):
        parser.parse_args([flag])
        return [flag] * value
    values = value if isinstance(value, list) else [value]
    if any(isinstance(each, bool) or not isinstance(each, str | int | float) for each in values):
        raise ValueError("it must be text in quotes, or a number")
    texts = [os.path.expanduser(str(each)) for each in values]  # noqa: PTH111, as a Path would spoil an address
    words = [flag, *texts] if spread and len(texts) > 1 else [f"{flag}={text}" for text in texts]
    parsed = vars(parser.parse_args(words)).values()
    if len(texts) > 1 and not any(isinstance(each, list) and len(each) == len(texts) for each in parsed):
        raise ValueError("it takes one value, not a list")
    return words
