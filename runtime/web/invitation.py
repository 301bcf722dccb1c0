"""Telling whoever starts a server how a phone gets to its page."""

import fcntl
import io
import logging
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

log = logging.getLogger(__name__)

_GET_ADDRESS = 0x8915  # SIOCGIFADDR, in netdevice(7)
_BLACK_ON_WHITE = "\x1b[97;40m{}\x1b[0m\n"
"""The code's light squares are the characters, whatever colours the terminal has."""


def network_address() -> str | None:
    """Give this machine's IPv4 address, on the interface of the default route if there is one."""
    names = []
    with suppress(OSError):
        routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
        names = [each[0] for each in sorted(routes, key=lambda each: each[1] != "00000000")]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unbound:
        for name in names:
            with suppress(OSError):
                reply = fcntl.ioctl(unbound, _GET_ADDRESS, struct.pack("256s", name.encode()))
                return socket.inet_ntoa(reply[20:24])
    return None


def show_code(page: str, secret: str) -> None:
    """Draw a QR code that opens the page, unlocked. Only on a terminal, so that no log gets the secret."""
    if not sys.stderr.isatty():
        return
    import segno

    drawn = io.StringIO()
    segno.make_qr(f"{page}#secret={quote(secret, safe='')}").terminal(drawn, compact=True)
    log.info("scan this with a phone, to set the device up. Show it to nobody else: it holds the secret")
    with suppress(UnicodeEncodeError):  # a serial console may have no blocks to draw with
        sys.stderr.write("".join(map(_BLACK_ON_WHITE.format, drawn.getvalue().splitlines())))
