"""Carrying taught classes from one device to another: in a taught file, or along with a bundle."""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mote_edge.runtime.classes.changes import Draft
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.heads.head import HEADS
from mote_edge.runtime.package import install as bundles
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.packing import Packed, pack_update
from mote_edge.runtime.package.route import newest
from mote_edge.runtime.package.taught_file import PackedLesson, TaughtFile, is_taught_file
from mote_edge.runtime.package.update import BACKUP_MEMBER, TAUGHT_MEMBER, Update
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.files import PARTIAL, locked
from mote_edge.runtime.system.scratch import scratch_folder
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrived:
    bundle: Bundle
    previous: str | None
    """The id of the intact bundle that was there."""
    classes: list[str]
    """Those that gained taught lessons."""


def taught_file(device: Device, names: Sequence[str] = ()) -> TaughtFile:
    """Pack what was taught of some classes, or of all. A class of the bundle goes by the model's name."""
    catalogue, lessons, left_out = device.catalogue, [], []
    for owner in {each.name: each for each in map(catalogue.require, names)}.values() or catalogue.classes:
        if names and not owner.lessons:
            raise MoteError(f'"{owner.name}" came with the bundle, and nothing of it was taught here.')
        for lesson in owner.lessons:
            made = {head: device.head(head).summary(owner, lesson) for head in lesson.heads.split()}
            if not (summaries := {head: summary for head, summary in made.items() if summary}):
                left_out.append(owner.name)
                continue
            photos = (
                int(summaries[LABEL]["counts"][0]) if LABEL in summaries else lesson.photos(min(summaries))
            )
            name, known = (owner.shipped or owner.known).name, owner.known
            lessons.append(PackedLesson(lesson.key, name, known.id, known.background, photos, summaries))
    if left_out:
        log.warning(
            "left out %s, taught on another backbone, size or shared adapter", some(sorted({*left_out}))
        )
    heads = {LABEL, *(head for each in lessons for head in each.summaries)}
    spaces = {head: device.head(head).space.arrays for head in sorted(heads)}
    return TaughtFile(device.bundle.manifest["backbone"]["name"], spaces, lessons)


def export_taught(device: Device, out: Path, names: Sequence[str] = ()) -> TaughtFile:
    if not (file := taught_file(device, names)).lessons:
        raise MoteError(f"nothing has been taught in {device.folder} for this bundle. See `mote-edge teach`.")
    file.write(out)
    return file


def pack_with_taught(old: Path | None, new: Path, out: Path) -> tuple[Packed, TaughtFile]:
    """Write an update. If its bundle was taught, those classes go along."""
    with Device(new) as device, temporary_file() as path:
        if (file := taught_file(device)).lessons:
            file.write(path)
        return pack_update(old, new, out, {TAUGHT_MEMBER: path} if file.lessons else {}), file


def install(paths: Sequence[Path], folder: Path, trust: Sequence[Path] = ()) -> Arrived:
    """Install updates or a bundle's folder, and then the taught classes that came with them or in files."""
    taught = {path: TaughtFile.read(path) for path in paths if is_taught_file(path)}
    if taught and trust:
        raise MoteError(f"{next(iter(taught))} is a taught file, which has no signature. Leave --trust out.")
    updates = [Update.open(path) for path in paths if path not in taught]
    if backup := next((each for each in updates if BACKUP_MEMBER in each.extras), None):
        raise MoteError(f"{backup.path} is a backup. Bring it back with `mote-edge restore`.")
    last = newest(updates) if updates else None
    if last and (along := _taught_in(last, folder)):
        if trust:
            log.warning("left out the taught classes in %s, as its signature does not cover them", last.path)
        else:
            taught[last.path] = along
    done = bundles.install(updates, folder, trust) if updates else None
    if done and not taught:
        return Arrived(done.bundle, done.previous, [])
    with Device(folder) as device:
        return Arrived(
            device.bundle, done.previous if done else device.bundle.id, install_taught(device, taught)
        )


def install_taught(device: Device, files: dict[Path, TaughtFile]) -> list[str]:
    """Add the files' lessons as one change, and name their classes. None counts twice."""
    for path, file in files.items():
        if not device.label_head.space.is_like(file.spaces[LABEL]):
            raise MoteError(
                f"{path} was taught with another backbone, size, framing or shared adapter than "
                f"{device.folder} has. Install the same bundle on both devices, and export it again."
            )
    with device.changing() as (draft, catalogue):
        by_key = {lesson.key: owner for owner in catalogue.classes for lesson in owner.lessons}
        seen = {key for owner in catalogue.classes if owner.shipped for key in owner.shipped.lessons}
        ids: dict[str, int] = {}
        for file in files.values():
            # A class that was renamed on either device is known by a lesson that both have.
            owners = {each.name: by_key[each.key] for each in file.lessons if each.key in by_key}
            fitting = [e for e in HEADS if e in file.spaces and device.head(e).space.is_like(file.spaces[e])]
            for lesson in file.lessons:
                owner = owners.get(lesson.name) or catalogue.get(lesson.name)
                summaries = [
                    (device.head(e).space, lesson.summaries[e]) for e in fitting if e in lesson.summaries
                ]
                if summaries and lesson.key not in seen and _makes_way(device, draft, owner, lesson):
                    name = owner.name if owner else lesson.name
                    ids[name] = ids.get(name) or _class_for(draft, catalogue, owner, lesson)
                    draft.add_pooled(ids[name], lesson.key, lesson.photos, summaries)
                seen.add(lesson.key)
        Catalogue(device.bundle.tasks, draft.read())  # which refuses too many classes
        draft.commit(f"install {some(list(ids))}")
    return list(ids)


def _makes_way(device: Device, draft: Draft, owner: DeviceClass | None, lesson: PackedLesson) -> bool:
    """Tell whether a lesson is needed. An earlier copy is removed if its device has changed it since."""
    earlier = next((each for each in owner.lessons if each.key == lesson.key), None) if owner else None
    if not (owner and earlier):
        return True
    have = {
        head: device.head(head).summary(owner, earlier) or {} for head in lesson.summaries if earlier.pooled
    }
    if all(np.array_equal(have[e].get(k, ()), part) for e in have for k, part in lesson.summaries[e].items()):
        return False
    draft.remove_lessons([earlier.id])
    return True


def _class_for(draft: Draft, catalogue: Catalogue, owner: DeviceClass | None, lesson: PackedLesson) -> int:
    if owner:
        return catalogue.stored_ids(draft, owner)[0]
    class_id = catalogue.add_class(draft, lesson.name, lesson.class_id)
    draft.edit(class_id, "background", lesson.background or None)
    return class_id


def _taught_in(update: Update, folder: Path) -> TaughtFile | None:
    if update.path.is_dir():
        with Device(update.path) as source:
            file = taught_file(source)
        return file if file.lessons and update.path.resolve() != folder.resolve() else None
    if TAUGHT_MEMBER not in update.extras:
        return None
    with temporary_file() as path:
        update.extract(TAUGHT_MEMBER, path)
        return TaughtFile.read(path)


@contextmanager
def temporary_file(folder: Path | None = None) -> Iterator[Path]:
    """Give a path that lasts for the block. What a killed process left of such files is deleted first."""
    folder = folder or scratch_folder()
    for left in folder.glob(f".mote-*{PARTIAL}"):
        with suppress(OSError), locked(left, wait=False):
            if any(left.iterdir()):  # an empty one may be about to be locked
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=".mote-", suffix=PARTIAL, dir=folder) as made, locked(Path(made)):
        yield Path(made, "file")
