"""A command's flags from a TOML file."""

import difflib
import os
import re
import unicodedata
from argparse import ArgumentParser, Namespace, _AppendAction
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mote_edge.cli.options import UsageError
from mote_edge.runtime.stream.sources.passwords import hide_passwords
from mote_edge.runtime.system.environment import home
from mote_edge.runtime.system.errors import MoteError

LARGEST_FILE = 256_000
LONGEST_TEXT = 20_000
MOST_VALUES = 1000


def apply_settings(
    path: Path, parser: ArgumentParser, arguments: Namespace, spread: Collection[str] = ()
) -> None:
    """Parse the command line again, with each flag that the file names and that was not typed.

    A list repeats its flag, unless that is in `spread`: those take all their values at once.
    """
    values = parse_settings(read_text(path), path)
    vars(arguments).update(vars(with_settings(parser, own_words(parser, arguments), values, path, spread)))


def own_words(parser: ArgumentParser, arguments: Namespace) -> list[str]:
    """Give what was typed after the command's name."""
    return list(arguments.words[len(parser.prog.split()) - 1 :])


def typed_flags(parser: ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    """Spell the flags among some words, which have parsed, as a settings file would."""
    typed: dict[str, Any] = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        flag, equals, value = word.partition("=")
        if action := parser._option_string_actions.get(flag):
            key, value = flag[2:].removeprefix("no-"), value if equals else following
            if action.nargs == 0 or (not equals and following.startswith("--")):
                typed[key] = not flag.startswith("--no-")
            else:
                typed[key] = [*typed.get(key, ()), value] if isinstance(action, _AppendAction) else value
    return typed


def with_settings(
    parser: ArgumentParser,
    words: list[str],
    values: Mapping[str, Any],
    path: object,
    spread: Collection[str] = (),
) -> Namespace:
    """Parse some words, and the `values` that they do not override. An error says that those are `path`'s."""
    typed = {word.partition("=")[0].replace("--no-", "--") for word in words}
    flags = set(re.findall(r"\[--(?!config|no-)([\w-]+)", parser.format_usage()))
    for key, value in values.items():
        if (name := key.replace("_", "-")) not in flags:
            key = hide_passwords(key[:80])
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
                raise MoteError(f'{path} has a wrong "{key}": {cause[:500]}.') from error
    return parser.parse_args(words)


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(LARGEST_FILE + 1)
    except UnicodeDecodeError as error:
        raise MoteError(f"{path} is not TOML in UTF-8: {error}. Save it as UTF-8.") from error


def edited(text: str, changes: Mapping[str, Any]) -> str:
    """Set some keys, and take out those that are None. The other lines stay, with their comments."""
    import tomlkit

    document = tomlkit.parse(text)
    for key, value in changes.items():
        spelled = next((each for each in document if each.replace("_", "-") == key), key)
        if value is None:
            document.pop(spelled, None)
        else:
            document[spelled] = value
    return document.as_string()


def parse_settings(text: str, path: object) -> dict[str, Any]:
    import tomli

    if len(text) > LARGEST_FILE:
        raise MoteError(
            f"{path} is over {LARGEST_FILE // 1000} kB, which is too large for settings. Check its name."
        )
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise MoteError(f"{path} is not TOML: {error}. {_fix_for(error.doc[error.pos :])}") from error
    except RecursionError as error:
        raise MoteError(f"{path} is nested too deeply. Each setting is one value, or one list.") from error
    except ValueError as error:
        raise MoteError(
            f"{path} has a number of thousands of digits. No setting takes more than 20."
        ) from error


def _fix_for(rest: str) -> str:
    """Name what comes with text that was pasted from a page, as it is hard to see."""
    if rest.startswith("```"):
        return "Take out the lines of ``` around the settings."
    if not rest[:1].isascii():
        return (
            f"It has a {unicodedata.name(rest[0], 'strange character').lower()} there: type that part again."
        )
    return 'Write lines such as source = "0".'


def _as_typed(flag: str, value: object, parser: ArgumentParser, *, spread: bool) -> list[str]:
    """Spell a setting as words, and try them."""
    if isinstance(value, bool):
        parser.parse_args([flag])
        opposite = f"--no-{flag[2:]}"
        return [flag] if value else [opposite] * (f"| {opposite}]" in " ".join(parser.format_usage().split()))
    values = value if isinstance(value, list) else [value]
    if any(isinstance(each, bool) or not isinstance(each, str | int | float) for each in values):
        raise ValueError("it must be text in quotes, or a number")
    if len(values) > MOST_VALUES:
        raise ValueError(f"a list has at most {MOST_VALUES:,} values")
    texts = list(map(_as_text, values))
    words = [flag, *texts] if spread and len(texts) > 1 else [f"{flag}={text}" for text in texts]
    parsed = vars(parser.parse_args(words)).values()
    if len(texts) > 1 and not any(isinstance(each, list) and len(each) == len(texts) for each in parsed):
        raise ValueError("it takes one value, not a list")
    return words


def _as_text(value: object) -> str:
    if isinstance(value, int) and abs(value) >= 10**20:
        raise ValueError("a number has at most 20 digits")
    text = str(value)
    if len(text) > LONGEST_TEXT or "\0" in text:
        raise ValueError(f"a text has at most {LONGEST_TEXT:,} characters, and no \\u0000")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("it is not valid Unicode")
    if text.partition("/")[0] == "~" and home() is None:
        raise ValueError("this user has no home folder for ~ to stand for, so give the whole path")
    return os.path.expanduser(text)  # noqa: PTH111, as a Path would spoil an address
