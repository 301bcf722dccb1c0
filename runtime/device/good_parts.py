"""Teaching a product's good parts, its defects and its sensitivity."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np

from mote_edge.runtime.classes.changes import Draft, NewExample
from mote_edge.runtime.classes.device_catalogue import Catalogue, DeviceClass
from mote_edge.runtime.classes.examples import FIND, INSPECT, Box, same_place
from mote_edge.runtime.classes.store import SURFACE
from mote_edge.runtime.data.boxes import cut_out, overlaps
from mote_edge.runtime.data.duplicates import photo_hash
from mote_edge.runtime.data.images import as_jpeg, kept_picture
from mote_edge.runtime.data.resizing import shrink
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.heads.find.finding import Finding
from mote_edge.runtime.heads.inspect.head import InspectHead, kind_of, require_surface_pass
from mote_edge.runtime.heads.inspect.summaries import Kept
from mote_edge.runtime.heads.inspect.surface import MOST_TILES, fitted, with_margin
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture

_SCENE_SIDE = 1440
"""The short side at which a photo waits for its things to be found."""
_SAME_THING = 0.5


def inspect_head(device: Device) -> InspectHead:
    return cast(InspectHead, device.head(INSPECT))


class _Part(NamedTuple):
    photo: str
    box: Box | None
    origin: str
    jpeg: bytes


class Parts:
    """One change's photos for inspection. They make lessons of their own, after those that name and find."""

    def __init__(
        self, device: Device, before: Catalogue, *, defect: bool, find: bool | None, tiles: int
    ) -> None:
        """With `find`, a part is a thing in a box. If it is None, that goes for a class that can be found."""
        require_surface_pass(device.bundle)
        if tiles > MOST_TILES and not find:
            raise MoteError(f"a part is inspected in at most {MOST_TILES} tiles across. Give fewer.")
        self._device, self._before, self._defect, self._find, self._asked = (
            device,
            before,
            defect,
            find,
            tiles,
        )
        self._parts: dict[str, list[_Part]] = {}
        self._scenes: dict[str, list[_Part]] = {}
        """Photos whose things have still to be found."""

    def noting(self, name: str, photos: Iterable[Photo]) -> Iterator[Photo]:
        """Keep a small copy of each photo as it goes by."""
        owner = self._before.get(name)
        if self._defect and not (owner and inspect_head(self._device).products(owner)):
            raise _no_good_parts(name)
        things = bool(owner and owner.is_known_to(FIND)) if self._find is None else self._find
        parts, scenes = self._parts.setdefault(name, []), self._scenes.setdefault(name, [])
        for photo in photos:
            photo = photo._replace(hash=photo.hash or photo_hash(photo.picture))
            part, picture = _Part(str(photo.hash), None, photo.origin, b""), np.asarray(photo.picture)
            if things or photo.boxes is not None:
                jpeg = as_jpeg(shrink(picture, _SCENE_SIDE), 100)
                boxes = [None] if photo.boxes is None else [_shares(e, picture) for e in photo.own_boxes]
                scenes += (part._replace(box=box, jpeg=jpeg) for box in boxes)
            else:
                parts.append(part._replace(jpeg=as_jpeg(fitted(picture, self._tiles(owner)))))
            yield photo

    def note_cut_out(self, name: str, photo: Photo) -> None:
        """Keep a picture that is one thing, as a stream has cut it out."""
        jpeg, key = as_jpeg(fitted(np.asarray(photo.picture), 1)), photo.hash or photo_hash(photo.picture)
        self._parts[name], self._scenes[name] = [_Part(key, (0, 0, 1, 1), photo.origin, jpeg)], []

    def add(self, draft: Draft) -> list[str]:
        """Write the lessons, and name the classes that gained one. A part's last verdict counts."""
        self._now, gained = Catalogue(self._device.bundle.tasks, draft.read()), []
        for name, given in self._parts.items():
            owner, new = self._now.require(name), dict[str, NewExample]()
            if not (parts := [*given, *self._found_in(name)]):
                what = (
                    "no thing was found in the photos" if self._scenes[name] else "there is no readable photo"
                )
                raise MoteError(f'{what} of "{name}". Give others.')
            earlier = [each for lesson in owner.lessons for each in lesson.examples_for(INSPECT)]
            for part in parts:
                tiles = 1 if part.box else self._tiles(owner)
                details = {"defect": self._defect, "tiles": tiles}
                example = NewExample(part.photo, part.box, [INSPECT], part.origin, details)
                same = [e for e in earlier if e.photo == part.photo and same_place(e.box, example.part)]
                if not any(kind_of(each) == (self._defect, bool(part.box), tiles) for each in same):
                    draft.remove_examples(same)
                    new[part.photo + example.part] = example
                draft.add_pictures({(part.photo, example.part + SURFACE): part.jpeg})
            if new:
                draft.add_lesson(self._now.stored_ids(draft, owner)[0], name, list(new.values()))
                gained.append(name)
        return gained

    def _tiles(self, owner: DeviceClass | None) -> int:
        product = owner and inspect_head(self._device).products(owner).get(False)
        return max(1 if self._defect else self._asked, product.tiles if product else 1)

    @cached_property
    def _finding(self) -> Finding:
        self._device.head(FIND).prepare(self._now, "learning to find them")
        return cast(Finding, self._device.head(FIND).answerer(self._now, Choices()))

    def _found_in(self, name: str) -> Iterator[_Part]:
        """Cut parts out as a stream will, by the boxes that are found: drawn ones lie differently.

        Of several things in a photo with no drawn box, only the surest is taken.
        """
        for jpeg, parts in groupby(self._scenes[name], lambda each: each.jpeg):
            if (picture := kept_picture(jpeg)) is None:
                continue
            found = self._finding.find(picture)
            for part in parts:
                if part.box:
                    drawn = np.multiply([part.box], picture.shape[1::-1] * 2)
                    near = overlaps(found.boxes, drawn)[:, 0]
                    box = found[near.argmax()].box if near.max(initial=0) > _SAME_THING else drawn[0]
                elif found:
                    box = max(found, key=lambda each: (each.label == name, each.confidence)).box
                else:
                    continue
                cut = as_jpeg(fitted(cut_out(picture, with_margin(box, picture)), 1))
                yield part._replace(box=part.box or _shares(box, picture), jpeg=cut)


def _shares(box: Box, picture: Picture) -> Box:
    return tuple(np.divide(box, picture.shape[1::-1] * 2).tolist())


def teach_cut_out(device: Device, name: str, photo: Photo, *, defect: bool) -> None:
    """Teach a thing from the record. It has no scene around it, so it teaches inspection alone."""
    head = inspect_head(device)
    with device.changing() as (draft, catalogue):
        owner = catalogue.require(name)
        if True not in head.products(owner):
            raise _no_good_parts(owner.name)
        parts = Parts(device, catalogue, defect=defect, find=True, tiles=1)
        parts.note_cut_out(owner.name, photo)
        parts.add(draft)
        head.prepare(Catalogue(device.bundle.tasks, draft.read()), "learning to inspect them")
        draft.commit(f"teach {owner.name}")


def _no_good_parts(name: str) -> MoteError:
    return MoteError(f'"{name}" has no good parts yet. Teach those first, with --inspect.')


def set_sensitivity(device: Device, name: str, level: int) -> None:
    """It is a lesson with no photos, so that it goes wherever the product's good parts go."""
    if isinstance(level, bool) or level not in range(101):
        raise MoteError("a sensitivity is a whole number from 0 to 100.")
    head = inspect_head(device)
    with device.changing() as (draft, catalogue):
        owner = catalogue.require(name)
        if not (head.products(owner) and (kept := head.kept(owner))):
            raise _no_good_parts(owner.name)
        if level != kept.sensitivity[1]:
            draft.remove_lessons(
                lesson.id for lesson, summary in head.summaries(owner) if not len(summary["counts"])
            )
            setting = replace(
                Kept.of(head.network, [], []), sensitivity=(kept.sensitivity[0] + 1, int(level))
            )
            class_id = catalogue.stored_ids(draft, owner)[0]
            draft.add_pooled(class_id, secrets.token_hex(8), 1, [(head.space, setting.to_arrays())])
            draft.commit(f"set the sensitivity of {owner.name} to {level}")
