"""Changes to a layer that need no pictures. Each commits at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mote_edge.runtime.classes.catalogue import did_you_mean
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.package.layer import OTHER, changing, class_name
from mote_edge.runtime.package.staging import Staging
from mote_edge.runtime.system.errors import MoteError


@dataclass(frozen=True)
class ClassState:
    name: str
    id: int | None
    """None if it has to be taught again."""
    background: bool
    bundle_photos: int
    taught_photos: int
    pictures: tuple[str, ...]
    """The layer's files."""
    find: bool = False
    """Whether it was taught to be found."""


@contextmanager
def editing_layer(earlier: Combined) -> Iterator[tuple[Combined, Staging]]:
    """Give the classes as they are now, as the layer's only writer."""
    with changing(earlier.layer.folder) as (layer, staging):
        unchanged = layer.id == earlier.layer.id
        present = earlier if unchanged else Combined(earlier.bundle, layer, earlier)
        yield present, staging


def forget(earlier: Combined, names: Sequence[str]) -> list[str]:
    """Take back what was taught of some classes or, if that is nothing, hide them from the bundle.

    Gives the names that stay, because the bundle has those classes too.
    """
    if not names:
        raise MoteError("name at least one class to forget.")
    with editing_layer(earlier) as (combined, staging):
        names = list(dict.fromkeys(name if name == OTHER else _known_name(combined, name) for name in names))
        hidden, staying = set(combined.layer.hidden), []
        for name in names:
            known = combined.bundle_class(name)
            if known and combined.taught(name):
                staying.append(name)
            elif known:
                hidden.add(known.name)
        taught = [batch for name in names for batch in combined.taught(name)]
        if OTHER in names:
            taught += combined.others
        layer = combined.layer.changed("forget", names, removed=taught)
        replace(layer, hidden=tuple(sorted(hidden))).commit(staging)
    return staying


def rename(earlier: Combined, old: str, new: str) -> None:
    """Give a class another name on this device. It keeps its id."""
    with editing_layer(earlier) as (combined, staging):
        old, new = _known_name(combined, old), class_name(new)
        if new in combined.classes or new in combined.batches or combined.present_name(new) not in (new, old):
            raise MoteError(f'there is a class "{combined.present_name(new)}" already. Give another name.')
        batches, renamed = combined.taught(old), dict(combined.layer.renamed)
        if known := combined.bundle_class(old):
            renamed = {key: name for key, name in renamed.items() if name != old} | {known.name: new}
        added = [replace(batch, name=new) for batch in batches]
        layer = combined.layer.changed("rename", (old, new), added, batches)
        replace(layer, renamed=renamed).commit(staging)


def undo(earlier: Combined) -> str:
    """Take back the last change, and say what it was."""
    with editing_layer(earlier) as (combined, staging):
        combined.layer.undone().commit(staging)
    return str(combined.layer.history[-1])


def keep_pictures(earlier: Combined, wanted: bool) -> None:
    """Choose, for later commands too, whether pictures are kept. Choosing not to erases those there are."""
    with editing_layer(earlier) as (combined, staging):
        replace(combined.layer, keeps_pictures=wanted).commit(staging)


def class_states(combined: Combined) -> list[ClassState]:
    own = combined.own and combined.own.statistics
    photos = dict(zip(own.class_ids.tolist(), own.counts.tolist(), strict=True)) if own else {}
    states = []
    for name in {**combined.classes, **combined.batches}:
        known, batches = combined.classes.get(name), combined.batches.get(name, ())
        pictures = tuple(file for batch in batches for file in combined.layer.pictures.get(batch.id, ()))
        counts = photos.get(known.id, 0) if known else 0, sum(batch.photos for batch in batches)
        class_id, background = (known.id, known.background) if known else (None, False)
        states.append(ClassState(name, class_id, background, *counts, pictures, combined.finds(name)))
    return states


def _known_name(combined: Combined, text: str) -> str:
    known = [*combined.classes, *combined.batches]
    name = combined.present_name(class_name(text))
    if name not in known:
        hint = did_you_mean(name, known) or "`mote-edge info --bundle DIR` lists them."
        raise MoteError(f'there is no class "{name}". {hint}')
    return name
