"""Ed25519 signatures of a bundle's id, which covers its manifest and through that every file."""

import codecs
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.extras import missing_extra
from mote_edge.runtime.system.types import Json

_LARGEST_KEY = 100_000
_MAKE = (
    "Make a pair with `openssl genpkey -algorithm ed25519 -out private.pem` and "
    "`openssl pkey -in private.pem -pubout -out public.pem`."
)


class Signer:
    def __init__(self, private_key: Path) -> None:
        self._key = _read_key(private_key, private=True)

    def sign(self, manifest: Json) -> Json:
        return {**manifest, "signature": self._key.sign(_message(manifest)).hex()}


class Trust:
    """The public keys, of which one must have signed a bundle."""

    def __init__(self, public_keys: Sequence[Path]) -> None:
        self._names = " or ".join(map(str, public_keys))
        self._keys = [_read_key(path, private=False) for path in public_keys]

    def check(self, manifest: Json, place: Path) -> None:
        from cryptography.exceptions import InvalidSignature

        for key in self._keys:
            with suppress(InvalidSignature, KeyError, TypeError, ValueError):
                key.verify(bytes.fromhex(manifest["signature"]), _message(manifest))
                return
        fault = "has no signature" if "signature" not in manifest else "has a signature that is not trusted"
        raise MoteError(
            f"the bundle in {place} {fault}. "
            f"Export it with `mote-edge export build --sign KEY`, giving the private key of {self._names}."
        )


def _message(manifest: Json) -> bytes:
    return f"mote-edge bundle {manifest['id']}".encode()


def _read_key(path: Path, *, private: bool) -> Any:
    try:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ed25519
    except ImportError as error:
        raise missing_extra(error) from error

    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_KEY).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise MoteError(f"cannot read the key {path}: {error.strerror}. {_MAKE}") from error
    quoted = shlex.quote(str(path))
    if private and b"PUBLIC KEY-----" in data and b"PRIVATE KEY-----" not in data:
        raise MoteError(f"{path} is a public key. Sign with the private one.")
    if not private and b"PRIVATE KEY-----" in data:
        raise MoteError(
            f"{path} is a private key, which should not be on a device. "
            f"Trust its public half: `openssl pkey -in {quoted} -pubout -out public.pem`."
        )
    load: Callable[[], object] = (
        (lambda: serialization.load_pem_private_key(data, None))
        if private
        else (lambda: serialization.load_pem_public_key(data))
    )
    try:
        key = load()
    except TypeError as error:
        raise MoteError(
            f"the key {path} is encrypted. In bash, this asks for its passphrase and leaves no plain copy: "
            f"--sign <(openssl pkey -in {quoted})"
        ) from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise MoteError(f"{path} is not a key in OpenSSL's PEM form. {_MAKE}") from error
    if not isinstance(key, ed25519.Ed25519PrivateKey | ed25519.Ed25519PublicKey):
        raise MoteError(f"{path} is not an Ed25519 key. {_MAKE}")
    return key
