"""Keeping a file's or a class's name from giving orders to a terminal."""

import re
from typing import Any, TextIO

# Control characters but for tabs and line ends, the same as stray bytes, and those that reorder a line.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\udc80-\udc9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def printable(text: str) -> str:
    """Spell out each control character, as in \\x1b."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class Printable:
    """A stream that writes only `printable` text."""

    def __init__(self, stream: TextIO) -> None:
        self.raw_stream = stream

    def write(self, text: str) -> int:
        try:
            self.raw_stream.write(printable(text))
        except UnicodeEncodeError as error:  # a serial console's locale may be ASCII
            self.raw_stream.write(
                printable(text).encode(error.encoding, "backslashreplace").decode(error.encoding)
            )
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw_stream, name)
