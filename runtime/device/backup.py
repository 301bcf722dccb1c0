"""A whole device in one file: its bundle and its store of examples, without the secrets."""

import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from mote_edge.runtime.classes.changes import new_version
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
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.opening import open_store, taught_folder
from mote_edge.runtime.device.sharing import temporary_file
from mote_edge.runtime.package.bundle import Bundle, refuse_as_output
from mote_edge.runtime.package.install import install
from mote_edge.runtime.package.packing import pack_update
from mote_edge.runtime.package.update import BACKUP_MEMBER, Update
from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.files import locked, replacing

log = logging.getLogger(__name__)

REPLACED_COPY = "before-restore.copy"
_SQLITE = b"SQLite format 3\0"


def backup(device: Device, out: Path) -> None:
    """It is safe while the device runs or is being taught."""
    refuse_as_output(out, "till-1.backup")
    if device.store.fault:
        raise MoteError(f"no backup was made, as {device.store.fault}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with temporary_file(out.parent) as copy:
        device.store.database.copy_to(copy)
        pack_update(None, device.folder, out, {BACKUP_MEMBER: copy})


def restore(
    path: Path, folder: Path, trust: Sequence[Path] = (), trial: Callable[[Bundle, Path], None] | None = None
) -> Path | None:
    """Make a folder the device of a backup. Give the file that has what it was taught before, if anything.

    `path` may also be such a file, or any copy of a store's database: the bundle then stays.
    Before anything changes, `trial` gets the bundle and a folder with the store, and may raise to refuse.
    """
    if not path.is_file():
        raise MoteError(f"there is no file {path}. Give one that `mote-edge backup` has made.")
    with path.open("rb") as file:
        update = None if file.read(len(_SQLITE)) == _SQLITE else Update.open(path)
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
