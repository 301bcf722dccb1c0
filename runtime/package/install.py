"""Installing updates on a device, and taking the last installation back. Each commits with one rename."""

import os
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mote_edge.runtime.classes.catalogue import classes_of
from mote_edge.runtime.classes.row_files import classes_by_file
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.heads.head import head_named
from mote_edge.runtime.package.bundle import BUNDLE, Bundle, prune, refuse_other_folder
from mote_edge.runtime.package.manifest import MANIFEST, file_fault, manifest_bytes, read_manifest_alone
from mote_edge.runtime.package.route import newest, route
from mote_edge.runtime.package.signing import Trust
from mote_edge.runtime.package.staging import Staging, link_or_copy, write_durably, writing
from mote_edge.runtime.package.update import UPDATE, Update
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.files import sync
from mote_edge.runtime.system.types import Json

PREVIOUS = ".previous"
"""Holds the earlier bundle under the id of the one that replaced it, so that both change with one rename."""
_WHOLE = "install a whole bundle: its folder, or a file from `mote-edge export update` without --from."


@dataclass(frozen=True)
class Installed:
    bundle: Bundle
    previous: str | None
    """The id of the intact bundle that was there. It is the same id if that was the one to install."""


def install(updates: Sequence[Update], folder: Path, trust: Sequence[Path] = ()) -> Installed:
    """Bring a folder to the bundle that updates or a whole bundle lead to, in one step or not at all."""
    keys = Trust(trust) if trust else None
    last = newest(updates)
    if keys:  # the bundles on the way need no signature, as nothing is kept that this one does not list
        keys.check(last.manifest, last.path)
    with writing(folder):
        refuse_other_folder(folder)
        current, fault = _current(folder)
        steps = route(updates, current.manifest["id"] if current else None, last.target)
        if steps is None:
            raise _wrong_base(updates, folder, current, fault)
        if current is None or current.manifest != last.manifest:
            with Staging(folder, BUNDLE) as staging:
                _apply(steps, current, staging, last.manifest)
                _check(Bundle.open(staging.path))
                if current and steps:
                    _set_aside(current, folder / PREVIOUS / last.target)
                staging.commit()
        _tidy(folder, last.manifest)
    return Installed(Bundle.described(folder, last.manifest), current.id if current else None)


def rollback(folder: Path, trust: Sequence[Path] = ()) -> Installed:
    """Return to the bundle that the last installation replaced. It writes no data, so a full disk will do."""
    keys = Trust(trust) if trust else None
    if not folder.exists():
        raise MoteError(f"there is no folder {folder}. Name the device's bundle with --bundle.")
    with writing(folder):
        current, _ = _current(folder)
        earlier = _earlier(folder, current)
        if keys:
            keys.check(earlier.manifest, earlier.folder)
        for name, entry in earlier.manifest["files"].items():
            if file_fault(folder, name, entry):
                (folder / name).unlink(missing_ok=True)
                try:
                    os.link(earlier.folder / name, folder / name)
                except OSError:  # no room even for a link, or a disk that has none
                    (earlier.folder / name).replace(folder / name)
        sync(folder)
        (earlier.folder / MANIFEST).replace(folder / MANIFEST)
        sync(folder)
        prune(folder, earlier.manifest)
        shutil.rmtree(folder / PREVIOUS, ignore_errors=True)
    return Installed(Bundle.described(folder, earlier.manifest), current.id if current else None)


def previous_id(folder: Path, present: Bundle) -> str | None:
    """Give the id of the bundle that `rollback` would return to, without checking its files."""
    place = folder / PREVIOUS / present.manifest["id"]
    with suppress(MoteError, OSError):
        return Bundle.described(place, read_manifest_alone(place, BUNDLE)).id
    return None


def _current(folder: Path) -> tuple[Bundle | None, MoteError | None]:
    try:
        return Bundle.open(folder), None
    except MoteError as error:
        return None, error


def _wrong_base(
    updates: Sequence[Update], folder: Path, current: Bundle | None, fault: MoteError | None
) -> MoteError:
    targets = {update.target for update in updates}
    first = next((update for update in updates if update.base not in targets), updates[0])
    wanted = f"{first.path} was made for another base: it updates bundle {str(first.base)[:16]}"
    if current:
        return MoteError(
            f"{wanted}, and {folder} holds {current.id}. Give the updates between too, or {_WHOLE}"
        )
    if manifest_bytes(folder) is None:
        return MoteError(f"{wanted}, and there is no bundle in {folder}. Check --bundle, or {_WHOLE}")
    return MoteError(f"{fault} An update needs an intact base, so {_WHOLE}")


def _apply(steps: Sequence[Update], current: Bundle | None, staging: Staging, manifest: Json) -> None:
    """Stage the last step's files, holding at most two bundles' new ones at a time."""
    files = {name: current.folder / name for name in current.manifest["files"]} if current else {}
    for update in steps:
        wanted = update.manifest["files"]
        if absent := set(wanted) - set(update.pieces) - set(files if update.base else ()):
            raise UPDATE.damaged(update.path, f"{min(absent)} is neither in it nor in its base")
        _need_room(staging.path, sum(wanted[name]["bytes"] for name in wanted if name not in files))
        for name in update.pieces:
            if name in files:
                deque(update.content(name, files), maxlen=0)  # not needed, but damage is refused all the same
            else:
                write_durably(staging.path / name, update.content(name, files))
        for name in set(files) - set(wanted):
            (staging.path / name).unlink(missing_ok=True)
        files = {name: files.get(name, staging.path / name) for name in wanted}
    for name, path in files.items():
        if path.parent != staging.path:
            link_or_copy(path, staging.path / name)
    staging.adopt(manifest)


def _need_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise MoteError(
            f"the new files need {size / 1e6:.1f} MB in {folder.parent}, and {free / 1e6:.1f} MB is free. "
            "Free some space, and install again."
        )


def _check(bundle: Bundle) -> None:
    """Read what checksums cannot vouch for, a file at a time. The self-test is for whoever loads it."""
    with BUNDLE.parsing(bundle.folder.parent):
        for name in classes_by_file(bundle.tasks):
            Statistics.from_arrays(bundle.arrays(name))
        for known, _ in classes_of(bundle.tasks):
            for head, file in known.heads.items():
                head_named(head).join([bundle.arrays(file)], bundle.backbone)


def _set_aside(bundle: Bundle, place: Path) -> None:
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir(parents=True)
    for name in bundle.manifest["files"]:
        link_or_copy(bundle.folder / name, place / name)
    # Not a link: `cp` over the bundle's manifest would change both.
    write_durably(place / MANIFEST, [(bundle.folder / MANIFEST).read_bytes()])
    for folder in (place, place.parent):
        sync(folder)


def _tidy(folder: Path, manifest: Json) -> None:
    prune(folder, manifest)
    if (folder / PREVIOUS / manifest["id"]).is_dir():
        for place in (folder / PREVIOUS).iterdir():
            if place.name != manifest["id"]:
                shutil.rmtree(place, ignore_errors=True)


def _earlier(folder: Path, current: Bundle | None) -> Bundle:
    if current and (place := folder / PREVIOUS / current.manifest["id"]).is_dir():
        return _open_aside(place, folder)
    # What was installed has been damaged or copied over since.
    for place in sorted(folder.glob(f"{PREVIOUS}/*"), key=lambda each: each.stat().st_mtime, reverse=True):
        with suppress(MoteError):
            if (earlier := _open_aside(place, folder)).id != (current and current.id):
                return earlier
    raise MoteError(
        f"{folder} has no previous bundle: `mote-edge install` keeps one, until it is rolled back to. "
        f"To go further back, {_WHOLE}"
    )


def _open_aside(place: Path, folder: Path) -> Bundle:
    """A rollback that was killed may have moved some of its files into the folder already."""
    bundle = Bundle.described(place, read_manifest_alone(place, BUNDLE))
    with BUNDLE.parsing(place):
        for name, entry in bundle.manifest["files"].items():
            if (fault := file_fault(place, name, entry)) and file_fault(folder, name, entry):
                raise BUNDLE.damaged(place, f"{name} {fault}")
    return bundle
