"""Keeping cameras' passwords out of everything that is shown."""

import re

HIDDEN = "***"

# Up to the last @, as people do not escape an @, a / or a space in a password.
_BEFORE_HOST = re.compile(r"(?:\w:/+|^)[^:\s]*:(?!//)(.*)@", re.DOTALL)
# Some cameras take it in the path or the query, and GStreamer's elements as a property.
_NAMED = re.compile(
    r"""(?:pass(?:word|wd|phrase)?|pwd?|pas|token|secret|auth|key)\s*=\s*("[^"]*"|'[^']*'|[^&\s]*)""",
    re.IGNORECASE,
)


def hide_passwords(text: str) -> str:
    """Put *** for each password. Where the text is ambiguous, more is hidden rather than less."""
    hidden = {
        place
        for pattern in (_BEFORE_HOST, _NAMED)
        for match in pattern.finditer(text)
        for place in range(*match.span(1))
    }
    return "".join(
        character if place not in hidden else "" if place - 1 in hidden else HIDDEN
        for place, character in enumerate(text)
    )


def lacks_password(address: str) -> bool:
    """Tell whether an address has *** where its password belongs, as one from a backup does."""
    return HIDDEN in address and hide_passwords(address) == address
