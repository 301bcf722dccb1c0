"""Taking back what a device was taught. Each function commits one change, or undoes one."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from mote_edge.runtime.classes import changes
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import OTHER, Example, Taught, in_words
from mote_edge.runtime.data.names import check_new_name, class_name, loosely
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, some

Owned = list[tuple[DeviceClass, Example]]


class AlikeNameError(MoteError):
    """A new name differs from a class's only by case or spacing."""

    def __init__(self, name: str, existing: str) -> None:
        super().__init__(
            f'there is a class "{existing}" already. If "{name}" is the same, spell it so. If it is another '
            "class, say so with --new."
        )
        self.existing = existing


def refuse_alike_name(name: str, others: Collection[str]) -> None:
    if existing := next((each for each in others if loosely(each) == loosely(name) and each != name), None):
        raise AlikeNameError(name, existing)


def forget(device: Device, names: Sequence[str]) -> list[str]:
    """Take back what was taught of some classes or, if that is nothing, hide them from the bundle.

    Gives the names that stay, because the bundle has those classes too.
    """
    if not names:
        raise MoteError("name at least one class to forget.")
    with device.changing() as (draft, catalogue):
        classes = {each.name: each for each in map(catalogue.require, names)}
        if OTHER in classes and not catalogue.others.lessons:
            raise MoteError("no picture has been taught with --other, so there is none to forget.")
        for each in classes.values():
            draft.remove_lessons(lesson.id for lesson in each.lessons)
            for stored in catalogue.stored_ids(draft, each) if each is not catalogue.others else ():
                draft.edit(stored, *(("background", None) if each.lessons else ("hidden", True)))
        draft.commit(f"forget {some(list(map(in_words, classes)))}")
    return [name for name, each in classes.items() if each.shipped and each.lessons]


def examples_in(catalogue: Catalogue) -> Owned:
    owners = (*catalogue.classes, catalogue.others)
    return [(owner, each) for owner in owners for lesson in owner.lessons for each in lesson.examples]


def forget_photos(device: Device, photos: Mapping[str, Collection[str]]) -> str:
    """Take back all examples from some files, each given with its pictures' hashes. Say what was done."""
    if not photos:
        raise MoteError("give at least one photo to forget.")
    with device.changing() as (draft, catalogue):
        wanted = set[str]().union(*photos.values())
        found = [pair for pair in examples_in(catalogue) if pair[1].photo in wanted]
        taught = {each.photo for _, each in found}
        if unknown := [name for name, hashes in photos.items() if taught.isdisjoint(hashes)]:
            raise MoteError(
                f"this device was not taught {some(unknown, 5)}, so nothing was forgotten. A copy that was "
                "resized or saved again is another photo: remove that on the page."
            )
        return _remove(draft, found)


def forget_examples(device: Device, ids: Collection[int]) -> str:
    with device.changing() as (draft, catalogue):
        return _remove(draft, with_twins(catalogue, ids))


def with_twins(catalogue: Catalogue, ids: Collection[int]) -> Owned:
    """Find examples by id. A photo that was taught again for another head is a second example: add those."""
    every, wanted = examples_in(catalogue), set(ids)
    keys = {each.id: (owner.name, each.key) for owner, each in every if each.id in wanted}
    if len(keys) < len(wanted) or not wanted:
        raise MoteError("some of those pictures are no longer among the examples. Open the class again.")
    chosen = set(keys.values())
    return [(owner, each) for owner, each in every if (owner.name, each.key) in chosen]


def _remove(draft: changes.Draft, found: Owned) -> str:
    draft.remove_examples(each for _, each in found)
    photos = count(len({each.photo for _, each in found}), "photo")
    what = f"{photos} of {some(list(dict.fromkeys(in_words(owner.name) for owner, _ in found)))}"
    draft.commit(f"forget {what}")
    merged = (
        owner.name
        for owner, each in found
        for lesson in owner.lessons
        if lesson.id == each.lesson and owner.shipped and lesson.key in owner.shipped.lessons
    )
    if names := list(dict.fromkeys(merged)):
        return f"{what}, but the bundle's own statistics of {some(names)} have merged that too"
    return what


def rename(device: Device, old: str, new: str, *, distinct: bool = False) -> None:
    """Give a class another name on this device. It keeps its id, and its old name goes on working."""
    with device.changing() as (draft, catalogue):
        found, new = catalogue.require(old), class_name(new)
        check_new_name(new)
        others = [each for each in catalogue.classes if each is not found]
        shipped = (each for each in others if each.in_bundle and new in each.in_bundle.former_names)
        if taken := next((each for each in others if each.name == new), next(shipped, None)):
            raise MoteError(f'there is a class "{taken.name}" already. Give another name.')
        if not distinct:
            refuse_alike_name(new, [each.name for each in others])
        if new != found.name:
            for stored in catalogue.stored_ids(draft, found):
                draft.edit(stored, "name", new)
            draft.commit(f"rename {found.name} to {new}")


def undo(device: Device, change: int | None = None) -> str:
    """Take back a recent change, by default the last, and say what it was. Later changes stay."""

    def check(taught: Taught) -> None:
        names = Counter(each.name for each in Catalogue(device.bundle.tasks, taught).classes)
        if twice := [name for name, times in names.items() if times > 1]:
            raise MoteError(
                f'that would give two classes the name "{twice[0]}". Rename the present one first.'
            )

    with device.changing() as (draft, _):
        chosen = [each for each in draft.before.changes if change in (None, each.id)]
        if not chosen and change is not None:
            raise MoteError(f"change {change} is undone already, too old, or not there. See `info --bundle`.")
        if not chosen:
            raise MoteError(f"nothing was taught or forgotten in {device.folder} that can be undone.")
        changes.undo(device.store, chosen[-1].id, check)
    return chosen[-1].text


def keep_pictures(device: Device, wanted: bool) -> None:
    """Choose, for later commands too, whether pictures are kept. Choosing not to erases those there are."""
    with device.changing():
        changes.keep_pictures(device.store, wanted)
