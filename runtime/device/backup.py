"""A whole device in one file: its bundle, its store of examples and its settings, without the secrets."""

import logging
import shutil
import zipfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from mote_edge.runtime.classes.changes import keep_pictures, new_version
from mote_edge.runtime.classes.database import (
    FILE,
    TAUGHT_FOLDER,
    CorruptError,
    Database,
    create_empty,
    write_marker,
)
from mote_edge.runtime.classes.repair import DAMAGED_COPY
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.data.images import PHOTO_SUFFIXES
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.opening import open_store, taught_folder
from mote_edge.runtime.device.sharing import temporary_file
from mote_edge.runtime.package.bundle import Bundle, refuse_as_output
from mote_edge.runtime.package.install import install
from mote_edge.runtime.package.manifest import MANIFEST
from mote_edge.runtime.package.packing import pack_update
from mote_edge.runtime.package.taught_file import is_taught_file
from mote_edge.runtime.package.update import BACKUP_MEMBER, SETTINGS_MEMBER, Update
from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.files import locked, replacing

log = logging.getLogger(__name__)

REPLACED_COPY = "before-restore.copy"
_LONGEST_SETTINGS = 1 << 20
_SQLITE = b"SQLite format 3\0"


def backup(device: Device, out: Path, settings: str | None = None) -> None:
    """It is safe while the device runs or is being taught."""
    refuse_as_output(out, "till-1.backup")
    if device.store.fault:
        raise MoteError(f"no backup was made, as {device.store.fault}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with temporary_file(out.parent) as copy:
        device.store.database.copy_to(copy)
        extras = {BACKUP_MEMBER: copy}
        if settings is not None:
            extras[SETTINGS_MEMBER] = copy.with_name(SETTINGS_MEMBER)
            extras[SETTINGS_MEMBER].write_text(settings, encoding="utf-8", errors="backslashreplace")
        pack_update(None, device.folder, out, extras)


def settings_in(path: Path) -> str | None:
    """Give the text of a backup's settings, if it has any."""
    if not zipfile.is_zipfile(path) or is_taught_file(path):
        return None
    if SETTINGS_MEMBER not in (update := Update.open(path)).extras:
        return None
    with temporary_file() as copy:
        update.extract(SETTINGS_MEMBER, copy)
        with copy.open(encoding="utf-8", errors="replace") as file:
            return file.read(_LONGEST_SETTINGS)


def restore(
    path: Path, folder: Path, trust: Sequence[Path] = (), trial: Callable[[Bundle, Path], None] | None = None
) -> Path | None:
    """Make a folder the device of a backup. Give the file that has what it was taught before, if anything.

    `path` may also be such a file, or any copy of a store's database: the bundle then stays.
    Before anything changes, `trial` gets the bundle and a folder with the store, and may raise to refuse.
    """
    if not path.is_file():
        raise MoteError(f"there is no file {path}. Give one that `mote-edge backup` has made.")
    if is_taught_file(path):
        raise MoteError(
            f"{path} is a taught file, and not a backup. Add its classes with `mote-edge install`."
        )
    with path.open("rb") as file:
        start = file.read(len(_SQLITE))
    if start != _SQLITE and not start.startswith(b"PK"):
        raise MoteError(f"{path} is not a backup, or is damaged. Give one that `mote-edge backup` has made.")
    update = None if start == _SQLITE else Update.open(path)
    if not (folder / MANIFEST).exists() and any(
        e.suffix.lower() in PHOTO_SUFFIXES for e in folder.glob("*/*")
    ):
        raise MoteError(f"{folder} holds photos, and no bundle. Give --bundle another folder.")
    if update and BACKUP_MEMBER not in update.extras:
        raise MoteError(f"{path} is an update, and not a backup. Apply it with `mote-edge install`.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with temporary_file(folder if folder.is_dir() else folder.parent) as device:
        (place := device / TAUGHT_FOLDER).mkdir(parents=True)
        if update:
            update.extract(BACKUP_MEMBER, place / FILE)
        else:
            shutil.copyfile(path, place / FILE)
        _check(place, path)
        if not _keeps_pictures(taught_folder(folder)):  # that choice is this device's
            with closing((store := ExampleStore(place)).database):
                keep_pictures(store, False)
        if trial:
            trial(install([update], device, trust).bundle if update else Bundle.open(folder), device)
        taught = taught_folder(folder)
        bundle = install([update], folder, trust).bundle if update else Bundle.open(folder)
        with suppress(DamagedError):  # so that an earlier release's store is set aside whole
            open_store(taught, bundle).database.close()
        taught.mkdir(exist_ok=True)
        with locked(taught):
            return _replace_store(taught, place / FILE)


def _check(place: Path, path: Path) -> None:
    with closing((store := ExampleStore(place)).database):
        with suppress(CorruptError):
            if store.database.value("PRAGMA quick_check") == "ok" and store.read():
                store.database.write(new_version, frees=True)
                return
        raise MoteError(f"{path} is damaged, so nothing was changed. Copy it again, or take another backup.")


def _keeps_pictures(taught: Path) -> bool:
    if (taught / FILE).is_file():
        with suppress(CorruptError), closing((store := ExampleStore(taught)).database):
            return store.read().keeps_pictures
    return True


def _replace_store(taught: Path, new: Path) -> Path | None:
    """A running stream reads the same file, so its content is replaced in one transaction."""
    if not (taught / FILE).exists():
        create_empty(taught / FILE)
    with closing(Database(taught)) as database:
        replaced = taught / REPLACED_COPY if database.value("SELECT 1 FROM classes") else None
        if replaced:
            with replacing(replaced) as partial:
                database.copy_to(partial)
        database.copy_from(new)
    write_marker(taught)
    (taught / DAMAGED_COPY).unlink(missing_ok=True)
    return replaced
