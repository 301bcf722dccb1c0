"""What libraries must find in the environment before they load."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def prepare_environment() -> None:
    """Keep telemetry off unless the user says otherwise, and give a user with no home a cache."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if home() is None:  # huggingface_hub would make a folder named ~, and torch would ask for the user's name
        os.environ["XDG_CACHE_HOME"] = str(cache_home())
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_home() / "torchinductor"))


def home() -> Path | None:
    """A container's or a service's user may have none, or / or /nonexistent in place of one."""
    folder = os.path.expanduser("~")  # noqa: PTH111 (never raises)
    return Path(folder) if folder.startswith("/") and folder != "/" and os.access(folder, os.X_OK) else None


def cache_home() -> Path:
    if (named := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        return named
    if own := home():
        return own / ".cache"
    folder = Path(os.environ.get("TMPDIR") or "/var/tmp", f"mote-edge-cache-{os.getuid()}").absolute()
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode):  # no other user may plant an engine
            return folder
    return Path(os.devnull, "set XDG_CACHE_HOME to a folder")  # which each failure to write then says
