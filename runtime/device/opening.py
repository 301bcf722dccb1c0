"""Finding a device's store of examples, and opening it in whatever state it is."""

import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from mote_edge.runtime.classes.database import FILE, MARKER, TAUGHT_FOLDER, WAY_BACK, CorruptError
from mote_edge.runtime.classes.repair import DAMAGED_COPY, repair
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.migrations.layers import is_old_layer, migrate_layer
from mote_edge.runtime.system.errors import DamagedError
from mote_edge.runtime.system.files import locked
from mote_edge.runtime.system.scratch import scratch_folder

log = logging.getLogger(__name__)


def taught_folder(bundle: Path) -> Path:
    """Give the folder of what a device was taught.

    Where `bundle` is a link, it may be pointed at another release and the old one deleted. So the folder
    is then moved beside the link, as `LINK.taught`, and each release's `.taught` is a link to that.
    """
    bundle = bundle.absolute()
    inside, beside = bundle / TAUGHT_FOLDER, bundle.with_name(bundle.name + TAUGHT_FOLDER)
    if bundle.is_symlink() and bundle.is_dir():
        with suppress(OSError), locked(bundle.parent):  # either place may be read-only
            if not os.path.lexists(beside):
                if inside.is_symlink():
                    beside.symlink_to(inside.resolve())
                elif inside.exists():
                    inside.rename(beside)
                else:
                    beside.mkdir()
            if not os.path.lexists(inside):
                inside.symlink_to(os.path.relpath(beside.parent.resolve() / beside.name, bundle.resolve()))
    folder = beside if bundle.is_symlink() and os.path.lexists(beside) else inside
    if folder.is_symlink() and not folder.exists():
        raise DamagedError(
            f"{folder} is a link to {folder.readlink()}, which is not there. It holds all that this device "
            "was taught: mount that drive, or delete the link to start with nothing."
        )
    return folder


def open_store(folder: Path, bundle: Bundle, *, damaged: bool = False) -> ExampleStore:
    """Migrate an earlier release's store, and repair one that is cut short or known to be `damaged`.

    Where the folder cannot be written, that is done in a temporary copy.
    """
    store = ExampleStore(folder)
    try:
        if damaged or _needs_work(store):
            with locked(folder):
                _mend(store, folder, bundle, damaged)
    except OSError as error:
        log.warning("cannot write in %s (%s), so nothing can be taught", folder, error.strerror)
        copy = Path(tempfile.mkdtemp(dir=scratch_folder()))
        _mend(store, copy, bundle, damaged)
        store = ExampleStore(copy)
        store.refusal = error
    if (folder / MARKER).exists() and not store.database.file.exists():
        store.fault = f"{folder / FILE} is missing, and with it all that was taught here. {WAY_BACK}"
        log.warning("%s", store.fault)
    elif (losses := store.setting("damage")) and (store.refusal or (folder / DAMAGED_COPY).exists()):
        log.warning("%s was damaged: %s Delete %s to end this warning.", folder / FILE, losses, DAMAGED_COPY)
    return store


def _needs_work(store: ExampleStore) -> bool:
    if is_old_layer(store.folder):
        return True
    try:
        store.setting("version")
    except CorruptError:
        return True
    return False


def _mend(store: ExampleStore, target: Path, bundle: Bundle, damaged: bool) -> None:
    """Another process may have done it while we waited for the lock."""
    if is_old_layer(store.folder):
        migrate_layer(store.folder, target, bundle)
    elif damaged or _needs_work(store):
        store.database.close()
        repair(store.database.file, target / FILE)
