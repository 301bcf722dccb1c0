"""Listing files, without what systems leave among them, and without going round in circles."""

import os
import re
from collections import deque
from collections.abc import Collection
from pathlib import Path

from mote_edge.runtime.system.errors import MoteError

DEEPEST = 64
_SYSTEM_FOLDERS = {
    *("__macosx", "__pycache__", "lost+found", "network trash folder", "temporary items"),
    *("$recycle.bin", "recycler", "system volume information", "found.000"),
    *("#recycle", "#snapshot", "@eadir", "@tmp", "@sharebin", "@synoresource"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),  # QNAP and NetApp
}


def is_content(name: str) -> bool:
    return not name.startswith(".") and name.casefold() not in _SYSTEM_FOLDERS


def entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return sorted((each for each in found if is_content(each.name)), key=lambda each: each.name)
    except OSError as error:
        raise MoteError(f"cannot list {folder}: {error.strerror}. Check its permissions.") from error


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    paths = (folder / entry.name for entry in entries(folder) if not _is_folder(entry))
    return [path for path in paths if path.suffix.lower() in suffixes]


def folders_in(folder: Path) -> list[Path]:
    """List the sub-folders, less links that lead back up."""
    found = [(folder / entry.name, entry.is_symlink()) for entry in entries(folder) if _is_folder(entry)]
    return [path for path, link in found if not (link and _leads_up(path, folder))]


def files_under(folder: Path, suffixes: Collection[str], others: Collection[Path] = ()) -> list[Path]:
    """List a folder and its sub-folders, with frame2 before frame10. No link leads into `others`."""
    own, seen, files = real(folder), set(), []
    waiting = deque([(folder, 0)])
    while waiting:
        parent, depth = waiting.popleft()
        if (place := real(parent)) in seen:
            continue
        if depth > DEEPEST:
            raise MoteError(f"{folder} has folders more than {DEEPEST} deep. Move the photos further up.")
        seen.add(place)
        for entry in entries(parent):
            path, link = parent / entry.name, entry.is_symlink()
            if link and _owner(real(path), own, others) != own:
                continue
            if not _is_folder(entry):
                files += [path] * (path.suffix.lower() in suffixes)
            elif not link:
                waiting.appendleft((path, depth + 1))  # before any link to it
            elif not _leads_up(path, folder):
                waiting.append((path, depth + 1))
    return sorted(files, key=natural_order)


def natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), path


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a link to itself


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112, as for `real`


def _leads_up(link: Path, folder: Path) -> bool:
    return any(each.is_relative_to(real(link)) for each in (real(folder), real(folder.absolute().parent)))


def _owner(target: Path, own: Path, others: Collection[Path]) -> Path:
    return next((each for each in (target, *target.parents) if each == own or each in others), own)
