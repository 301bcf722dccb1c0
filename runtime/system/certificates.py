"""Trusting the certificate that a camera or a server made for itself."""

import ssl
from pathlib import Path

from mote_edge.runtime.system.errors import MoteError

_ANY_DATE = 0x200000
"""OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which Python does not name."""


def pinning(flag: str, file: Path) -> ssl.SSLContext:
    """Accept only a certificate that the file holds or signed.

    Its name and dates are not checked, and its key may be short: devices seldom get those right.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _ANY_DATE
    context.set_ciphers("DEFAULT:@SECLEVEL=1")
    try:
        context.load_verify_locations(file)
    except OSError as error:
        raise MoteError(f"cannot use {file}: {error.strerror}. Give {flag} a PEM certificate.") from error
    return context
