"""Finding out why an RTSP camera cannot be opened, which OpenCV does not tell."""

import re
import socket
from urllib.parse import urlsplit

from mote_edge.runtime.stream.sources.passwords import hide_passwords

_PORT, _PATIENCE_S = 554, 1.0


def diagnose_rtsp(address: str) -> str | None:
    """Ask for the stream with no password, as many cameras lock an account after wrong ones."""
    try:
        parts = urlsplit(address)
        if not parts.hostname or address.count("@") != parts.netloc.count("@"):
            return None  # part of the password would be taken for the host or the path
        place = f"rtsp://{parts.netloc.rpartition('@')[2]}{parts.path}"
        if hide_passwords(place) != place:
            return None
        with socket.create_connection((parts.hostname, parts.port or _PORT), _PATIENCE_S) as camera:
            camera.sendall(f"DESCRIBE {place} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
            reply = camera.recv(64)
    except socket.gaierror:
        return "No machine of that name is known. Check its address."
    except ConnectionRefusedError:
        return "That machine takes no connection on that port. Check the port, and that its RTSP is on."
    except (OSError, ValueError):
        return None
    status = re.match(rb"RTSP/1\.\d (\d{3})", reply)
    if status and status[1] == b"401":
        if parts.username:
            return "It answers, and wants a login. Check the user and the password, and then the path."
        return "It asks for a user and a password."
    if status and status[1] in (b"400", b"404") and not parts.query:
        return "It answers, but has no stream at that path."
    return None
