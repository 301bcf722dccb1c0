"""The names of classes, tasks and splits."""

import re
import unicodedata
from typing import Literal

from mote_edge.runtime.system.errors import MoteError

LONGEST_NAME = 255
"""In bytes, as a folder's."""

SplitName = Literal["train", "valid", "test"]
_SPLITS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def clean_name(name: str) -> str:
    """Spell a name one way, whether a Mac or a PC wrote it."""
    if len(name) > 3 * LONGEST_NAME or len(_composed(name).encode(errors="replace")) > LONGEST_NAME:
        raise MoteError(
            f"{name[:30]!r}... cannot name a class or a task, as it is longer than {LONGEST_NAME} bytes. "
            "Shorten it."
        )
    if any(unicodedata.category(character) in ("Cs", "Cc") for character in name):
        raise MoteError(f"the name {name!a} is not valid UTF-8, or has a control character. Rename it.")
    return _composed(name)


def folded(name: str) -> str:
    """Spell a name so that neither case nor the system that wrote it matters."""
    return _composed(name).casefold()


def loosely(name: str) -> str:
    """Spell alike what people type for one name: `Apple`, `apple.` and `apple`."""
    plain = " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".").casefold()
    return plain if len(plain) > 2 else name  # "a" and "A" may well be two classes


def split_named(name: str) -> SplitName | None:
    """Tell which split a word names. So do `training_set` and `Test Data`."""
    return _SPLITS.get(re.sub(r"[-_ ]?(set|data|images)$", "", name.strip().lower()))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def class_name(text: str) -> str:
    """Check and tidy a name that a user has typed."""
    if not (name := clean_name(text).strip()):
        raise MoteError(f"a class's name has 1 to {LONGEST_NAME} bytes, and this one is empty.")
    return name


def check_new_name(name: str) -> None:
    if loosely(name) == "unknown":
        raise MoteError(
            f'"{name}" cannot name a class, as it is the answer for a picture of no class. Give another '
            "name, or teach such pictures with `mote-edge teach --other`."
        )
