"""The secret that lets a request change what a device knows."""

import hmac
import logging
import re
import secrets
import tempfile
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from mote_edge.runtime.package.layer import LAYER_FOLDER
from mote_edge.runtime.package.staging import write_durably, writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.routes import RefusedError

log = logging.getLogger(__name__)

_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"
"""None is easily taken for another. Sixteen of them are 79 bits."""
_SHORTEST = 12


class Secret:
    """It is made on first use, in a file that only its owner can read. Only the file's path is ever told."""

    def __init__(self, bundle: Path) -> None:
        file = bundle / LAYER_FOLDER / "secret"
        try:
            if not file.exists():
                _make(file)
            self._value = _plain(file.read_text(encoding="utf-8-sig", errors="replace"))
        except OSError as error:
            raise MoteError(
                f"--teach cannot use {file}: {error.strerror}. Let this user read and write in {file.parent}."
            ) from error
        if len(self._value) < _SHORTEST or not (self._value.isascii() and self._value.decode().isprintable()):
            raise MoteError(
                f"{file} must hold {_SHORTEST} or more ASCII characters. Delete it, and a new secret is made."
            )
        log.info("to teach on the page, give it the secret in %s", file)

    def check(self, request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if not (hmac.compare_digest(_plain(given), self._value) and scheme.lower() == "bearer"):
            advice = f"send the secret from {LAYER_FOLDER}/secret, as `Authorization: Bearer SECRET`."
            raise RefusedError(HTTPStatus.UNAUTHORIZED, advice)


def _plain(text: str) -> bytes:
    """As it is typed on a phone: case, spaces and dashes do not matter."""
    return re.sub(r"[\s-]", "", text).lower().encode(errors="replace")


def _make(file: Path) -> None:
    text = "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(4))
    with writing(file.parent, wait=True), tempfile.TemporaryDirectory(dir=file.parent) as private:
        if not file.exists():  # another stream may just have made it
            write_durably(partial := Path(private, file.name), [f"{text}\n".encode()])
            partial.chmod(0o600)
            partial.replace(file)
