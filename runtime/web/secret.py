"""The device's secret, which may do everything, and its key, which may look, ask and give feedback."""

import hmac
import logging
import os
import re
import secrets
import tempfile
from pathlib import Path

from mote_edge.runtime.device.opening import taught_folder
from mote_edge.runtime.package.staging import write_durably, writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.routes import Access

log = logging.getLogger(__name__)

SECRET, KEY = "MOTE_EDGE_HTTP_SECRET", "MOTE_EDGE_HTTP_KEY"
_VARIABLES = {Access.SECRET: SECRET, Access.KEY_SHOWN: KEY}
_USES = {
    Access.SECRET: "the secret, which may do everything",
    Access.KEY_SHOWN: "the key, which may look, ask and give feedback",
}
_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"
"""None is easily taken for another. Sixteen of them are 79 bits."""
_SHORTEST = 12


class Secrets:
    """Each comes from its variable, or else from a file that is made on first use. No log shows either.

    The server is closed beyond loopback, and wherever a variable is set, as for a proxy in front of it.
    """

    def __init__(self, bundle: Path, *, loopback: bool, teach: bool, local: bool = False) -> None:
        """With `local`, a server that is open to the network treats this machine as one on loopback would."""
        given = {access: text for access, name in _VARIABLES.items() if (text := os.environ.get(name))}
        self._tokens = {access: _checked(text, _VARIABLES[access]) for access, text in given.items()}
        self.closed, self._local = bool(given) or not loopback, local and not given
        self._strangers = Access.ANYONE if self.closed else Access.KEY if teach else Access.SECRET
        for access in _VARIABLES:
            if access > self._strangers and access not in given:
                self._read(bundle, access, needed=teach and access is Access.SECRET)
        if len(set(self._tokens.values())) < len(self._tokens):
            raise MoteError("the key is the same as the secret, so it could change things. Give it another.")

    @property
    def secret(self) -> str | None:
        """For the QR code alone."""
        return token.decode() if (token := self._tokens.get(Access.SECRET)) else None

    def is_closed_to(self, peer: str | None) -> bool:
        """Tell whether the caller at an address needs the key even to look."""
        return self.closed and not (self._local and peer == "127.0.0.1")

    def access(self, token: str, peer: str | None = None) -> Access:
        """Say how much a caller may do who shows this text, which may be empty or wrong."""
        shown = _plain(token)
        matches = [access for access, right in self._tokens.items() if hmac.compare_digest(shown, right)]
        return max([self._strangers, Access.ANYONE if self.is_closed_to(peer) else Access.KEY, *matches])

    def _read(self, bundle: Path, access: Access, *, needed: bool) -> None:
        """Where the file cannot be used, a server that has the other of the two does without this one."""
        file = taught_folder(bundle) / ("secret" if access is Access.SECRET else "key")
        if not bundle.is_dir():  # a mistyped name, or a drive that is away while the cached bundle serves
            log.warning("there is no folder %s, so this run has no %s", bundle, file.name)
            return
        try:
            if not file.exists():
                _make(file)
            self._tokens[access] = _checked(file.read_text(encoding="utf-8-sig", errors="replace"), str(file))
            log.info("%s, is in %s", _USES[access], file)
        except OSError as error:
            if needed or not self._tokens:
                raise MoteError(
                    f"cannot use {file}: {error.strerror}. Let this user read and write in {file.parent}, "
                    f"or set {SECRET if needed else f'{KEY} or {SECRET}'} to {_SHORTEST} or more characters."
                ) from error
            log.info(
                "this run has no %s, as it cannot use %s and %s is not set",
                file.name,
                file,
                _VARIABLES[access],
            )


def _plain(text: str) -> bytes:
    """Leave out case, spaces and dashes, which are easily mistyped on a phone."""
    return re.sub(r"[\s-]", "", text).lower().encode(errors="backslashreplace")


def _checked(text: str, place: str) -> bytes:
    token = _plain(text)
    if len(token) < _SHORTEST or not (re.sub(r"\s", "", text).isascii() and token.decode().isprintable()):
        raise MoteError(
            f"{place} must hold {_SHORTEST} or more ASCII characters, beside spaces and dashes. "
            "Without it, a new one is made."
        )
    return token


def _make(file: Path) -> None:
    """Write a new random text, which only the file's owner can read."""
    text = "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(4))
    with writing(file.parent, wait=True), tempfile.TemporaryDirectory(dir=file.parent) as private:
        if not file.exists():  # another stream may just have made it
            write_durably(partial := Path(private, file.name), [f"{text}\n".encode()])
            partial.chmod(0o600)
            partial.replace(file)
