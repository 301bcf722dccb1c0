"""A stream's settings as the page and backups see them. The flags define them, and one file keeps them."""

from __future__ import annotations

import os
import re
import secrets
from argparse import Action, ArgumentParser, Namespace, _AppendAction
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mote_edge.cli.options import listed_classes
from mote_edge.cli.settings_file import edited, parse_settings, read_text, typed_flags, with_settings
from mote_edge.runtime.stream.sources.cameras import require_camera
from mote_edge.runtime.stream.sources.passwords import HIDDEN, hide_passwords, lacks_password
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.extras import missing_extra
from mote_edge.runtime.system.files import PARTIAL, replacing

if TYPE_CHECKING:
    from mote_edge.runtime.stream.output import Link
    from mote_edge.service import Plan, Service

Values = dict[str, Any]

FILE = "settings.toml"
"""In the state folder, unless --config names another."""
_FINDING = ("line", "tiles", "item-pictures")
_CAMERAS = ("source", "source-name", "roi", "line")
_GROUPS = {
    "the job": ("find", "inspect", "tiles", "item-pictures"),
    "the cameras": _CAMERAS,
    "the cameras' modes": (
        *("camera-size", "camera-format", "camera-fps"),
        *("source-timeout", "frozen-after", "source-lag"),
    ),
    "the choice of answers": ("threshold", "only", "except", "steady", "skip-still"),
    "the shifts": ("shift-end",),
    "the triggers": ("trigger-only", "trigger-timeout", "trigger-delay"),
    "MQTT": ("mqtt", "home-assistant"),
    "the webhook": ("webhook",),
    "Modbus": ("modbus", "modbus-allow"),
}
"""The keys that the page may change and that a backup holds. None of them may name a file."""
_ADDRESSES = ("source", "mqtt", "webhook")


class SiteSettings:
    def __init__(
        self,
        parser: ArgumentParser,
        words: list[str],
        path: Path,
        plan_from: Callable[[Namespace], Plan],
        *,
        named: bool,
    ) -> None:
        """`words` are the flags that were typed. A file that was not `named` among them may be missing."""
        self.path, self.version = path, secrets.token_hex(4)
        self.service: Service | None = None
        """Whoever runs the stream sets it. Until then a change is only saved."""
        self._parser, self._words, self._plan_from, self._named = parser, words, plan_from, named
        flags = parser._option_string_actions
        self._flags = {key: flags[f"--{key}"] for e in _GROUPS.values() for key in e if f"--{key}" in flags}
        self._typed = typed_flags(parser, words)
        self._saved = self._read(self._text(), path)
        self.arguments = self._parsed(self._saved, path)

    def describe(self) -> Values:
        from mote_edge.runtime.stream.views import view_names

        return {
            "version": self.version,
            "file": str(self.path),
            "settings": self._shown(),
            "lacking": self._lacking(),
            "views": view_names(self.service.plan.sources) if self.service else [],
            "fixed": sorted(self._fixed()),
            "flags": {key: _described(key, flag) for key, flag in self._flags.items()},
        }

    def link(self, kind: str) -> Link | None:
        return self.service.outputs.link(kind) if self.service else None

    def change(self, changes: Values, *, restoring: bool = False) -> None:
        try:
            self._change(self._checked(changes, restoring))
        except ImportError as error:
            raise missing_extra(error) from error

    def for_backup(self) -> str:
        settings = self._shown()
        for key in {"only", "except"} & set(settings):  # which may name a file of this device
            settings[key] = [listed_classes(each) for each in settings[key]]
        return edited("", settings)

    def restore(self, backed_up: str) -> list[str]:
        given, present, notes = self._read(backed_up, "the backup"), self._shown(), []
        given = {key: self._shaped(key, given.get(key)) for key in self._flags}
        groups = {}
        for name, keys in _GROUPS.items():
            differing = {key: given[key] for key in keys if key in given and given[key] != present.get(key)}
            fixed = sorted(self._fixed() & set(differing))
            if fixed:
                notes.append(f"--{fixed[0]} was typed at the start, so it stays as it is.")
            if not (fixed and keys is _CAMERAS):
                groups[name] = {key: given[key] for key in keys if key in given and key not in self._fixed()}
        try:
            self.change(
                {key: value for each in groups.values() for key, value in each.items()}, restoring=True
            )
        except MoteError:  # such as a port that is taken here, which must not cost the cameras
            for name, changes in groups.items():
                try:
                    self.change(changes, restoring=True)
                except MoteError as error:
                    notes.append(f"left out {name}: {error}")
        return notes + [f"give the password again for {each}" for each in self._lacking()]

    def _lacking(self) -> list[str]:
        present = self._present()
        return [each for key in _ADDRESSES for each in _listed(present.get(key)) if _lacks(key, str(each))]

    def _change(self, changes: Values) -> None:
        if "find" in changes and not changes["find"]:
            changes = {**changes, **dict.fromkeys(_FINDING)}
        self._read(text := self._text(), self.path)  # as it is now, so that nobody's edit is lost
        text = edited(text, changes)
        saved = self._read(text, self.path)
        plan = self._plan_from(arguments := self._parsed(saved, self.path))
        if self.service:
            self.service.change(plan, lambda: self._save(text))
        else:
            self._save(text)
        self._saved, self.arguments, self.version = saved, arguments, secrets.token_hex(4)
        if self.service:
            self.service.announce_settings(sorted(changes))

    def _checked(self, changes: Values, restoring: bool) -> Values:
        """Give the changes as the file is to hold them, with the passwords that the device has."""
        present = self._present()
        for key in changes:
            if key not in self._flags:
                key = hide_passwords(key[:80])
                raise MoteError(f'"{key}" cannot be set here. These can: {", ".join(self._flags)}.')
        changes = {key: self._shaped(key, value) for key, value in changes.items()}
        with_settings(self._parser, [], {k: v for k, v in changes.items() if v is not None}, "the change")
        for key in _ADDRESSES:
            if key in changes and changes[key] is not None:
                changes[key] = self._with_passwords(key, changes, restoring)
        changes = {key: value for key, value in changes.items() if value != present.get(key)}
        if fixed := sorted(self._fixed() & set(changes)):
            flag = fixed[0] if fixed[0] in self._typed else "source"
            raise MoteError(f"{fixed[0]} is fixed, as --{flag} was typed at the start. Start without that.")
        for address in set(changes.get("source") or ()) - set(present.get("source", ())):
            require_camera(address)
        for name in (name for key in ("only", "except") for name in changes.get(key) or ()):
            serving = self.service and not restoring and self.service.watcher.pipeline
            if os.path.isfile(os.path.expanduser(name)) or (serving and not serving.catalogue.get(name)):  # noqa: PTH111, PTH113
                raise MoteError(f'"{name[:80]}" is not the name of a class, or is that of a file too.')
        return changes

    def _with_passwords(self, key: str, changes: Values, restoring: bool) -> Any:
        """An address that comes back as it was shown keeps its password. No other address ever gets that."""
        present, addresses = self._present(), []
        known = _listed(present.get(key))
        names = changes.get("source-name") or () if key == "source" else ()
        places = {name: place for place, name in enumerate(present.get("source-name", ()))}
        for place, given in enumerate(map(str, _listed(changes[key]))):
            own = places.get(names[place], place) if place < len(names) else place
            same = [each for each in (*known[own : own + 1], *known) if _hidden(key, each) == given]
            if not same and _lacks(key, given) and not restoring:
                raise MoteError("type the password again, in place of ***, as the address has changed.")
            addresses.append(same[0] if same else given)
        return addresses if key == "source" else addresses[0]

    def _shaped(self, key: str, value: Any) -> Any:
        """Give a list of texts for a flag that may be repeated, and None for nothing."""
        if value in (None, "", []):
            return None
        if not isinstance(self._flags[key], _AppendAction):
            return value
        return [str(each) if type(each) in (int, float) else each for each in _listed(value)]

    def _present(self) -> Values:
        values = {**self._usable(self._saved), **self._typed}
        shaped = {key: self._shaped(key, values.get(key)) for key in self._flags}
        return {key: value for key, value in shaped.items() if value is not None}

    def _shown(self) -> Values:
        return {key: _hidden(key, value) for key, value in self._present().items()}

    def _fixed(self) -> set[str]:
        """Where --source has replaced the file's cameras, a change to their regions would spoil the file."""
        fixed = set(self._typed) & set(self._flags)
        return fixed | set(_CAMERAS) if "source" in self._typed and "source" in self._saved else fixed

    def _usable(self, saved: Values) -> Values:
        """Unless the file was asked for, its cameras' names and regions go with those cameras."""
        replaced = "source" in self._typed and "source" in saved and not self._named
        unused = _CAMERAS if replaced else _FINDING if self._typed.get("find") is False else ()
        return {key: value for key, value in saved.items() if key not in unused}

    def _parsed(self, saved: Values, origin: object) -> Namespace:
        arguments = with_settings(self._parser, self._words, self._usable(saved), origin)
        arguments.typed = set(self._typed)
        return arguments

    def _text(self) -> str:
        return read_text(self.path) if self._named or os.path.exists(self.path) else ""  # noqa: PTH110

    @staticmethod
    def _read(text: str, origin: object) -> Values:
        return {key.replace("_", "-"): value for key, value in parse_settings(text, origin).items()}

    def _save(self, text: str) -> None:
        path = self.path.resolve()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        for left in path.parent.glob(f".{path.name}.*{PARTIAL}"):  # by a kill, with passwords in it
            left.unlink(missing_ok=True)
        with replacing(path, 0o600) as partial:
            partial.write_text(text, encoding="utf-8")


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _hidden(key: str, value: Any) -> Any:
    """Of a webhook only the host is shown, as its path is often its password."""
    if key not in _ADDRESSES:
        return value
    if isinstance(value, list):
        return [_hidden(key, each) for each in value]
    if key != "webhook":
        return hide_passwords(str(value))
    parts = re.fullmatch(r"\s*(\w+://)(.*@)?([^/?#]*)(.*)", str(value), re.DOTALL)
    if parts and not parts[2] and parts[4] in ("", "/"):
        return value
    return (
        f"{parts[1]}{parts[3]}/{HIDDEN}"
        if parts and not set("/?#") & set(parts[2] or "")
        else f"https://{HIDDEN}"
    )


def _lacks(key: str, address: str) -> bool:
    return address.endswith(HIDDEN) if key == "webhook" else lacks_password(address)


def _described(key: str, flag: Action) -> Values:
    return {
        "help": (flag.help or "") % vars(flag),
        "switch": flag.nargs == 0,
        "shape": flag.metavar,
        "group": next(name for name, keys in _GROUPS.items() if key in keys),
    }
