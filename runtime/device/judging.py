"""How well teaching went, and what it would cost the other classes."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mote_edge.runtime.classes.batches import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.catalogue import ids_of
from mote_edge.runtime.data.duplicates import near_duplicates
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.device.learning import TaughtPhoto, batch_arrays, samples_of
from mote_edge.runtime.encoder.features import join_features, some_images
from mote_edge.runtime.heads.label.accuracy import Tally
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.confusions import likely_confusions
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.package.layer import OTHER, Batch
from mote_edge.runtime.system.types import Arrays
from mote_edge.runtime.system.wording import count, some

_FOLDS = 5
_MOST_JUDGED = 50
"""Of one class."""
_OFTEN = 0.25
_MOST_LINES = 10


class Addition(NamedTuple):
    """A batch that is ready to be kept."""

    batch: Batch
    photos: Sequence[TaughtPhoto]
    arrays: Arrays
    pictures: Sequence[bytes]


def with_additions(combined: Combined, additions: Sequence[Addition], removed: Sequence[Batch]) -> Combined:
    layer = combined.layer.changed("teach", (), [each.batch for each in additions], removed)
    return Combined(combined.bundle, layer, combined, {each.batch.id: each.arrays for each in additions})


def left_out_answers(combined: Combined, additions: Sequence[Addition]) -> list[tuple[str, str]]:
    """Give the class and the answer of photos that differ, each judged by rows made without it and its like.

    The whitening would learn a photo's own quirks, so it is made again too. That is done `_FOLDS` times,
    which leaves one photo of each class out if there are five.
    """
    judged = [(each, groups) for each in additions if len(groups := _alike(each.photos)) > 1]
    rest = combined.layer.changed("teach", (), removed=[each.batch for each, _ in judged])
    answers: list[tuple[str, str]] = []
    for fold in range(min(_FOLDS, max((len(groups) for _, groups in judged), default=0))):
        asked, batches, arrays = [], [], {}
        for (batch, photos, *_), groups in judged:
            firsts = list(groups)[fold::_FOLDS]
            left_out = {index for first in firsts for index in groups[first]}
            if not (others := [photo for index, photo in enumerate(photos) if index not in left_out]):
                firsts, others = [], list(photos)
            batches.append(replace(batch, id=f"{batch.id} {fold}"))
            arrays[batches[-1].id] = batch_arrays(others, partial(combined.expert_weights, batch.name))
            asked += [(batch.name, some_images(photos[first].features, slice(1))) for first in firsts]
        combined = Combined(combined.bundle, rest.changed("teach", (), batches), combined, arrays)
        decider = combined.decider(Choices())
        answers += [(name, decider.decide(features)[0].top[0].label) for name, features in asked]
    return answers


def too_alike(
    combined: Combined, names: Collection[str], answers: Sequence[tuple[str, str]] = ()
) -> dict[str, tuple[str, ...]]:
    """Name, for some classes, those that lie within their reach or that often won their photos."""
    if combined.stats is None:
        return {}
    ids = [combined.classes[name].id for name in names]
    alike = likely_confusions(combined.stats, ids, ids_of(combined.tasks))
    photos = Counter(name for name, _ in answers)
    for (name, answer), times in Counter(answers).most_common():
        if name != answer and times > 1 and times >= _OFTEN * photos[name]:
            alike[name] = tuple(dict.fromkeys((answer, *alike.get(name, ()))))
    return alike


def losses(before: Combined, after: Combined, experts: int) -> dict[str, tuple[int, int]]:
    """Give, for each taught class that a change would cost photos, how many of its remembered ones."""
    deciders, lost = [each.decider(Choices()) for each in (before, after)], {}
    for name in before.batches:
        if parts := [
            samples_of(before.arrays[batch.id], experts)
            for batch in after.usable(name)
            if batch.id in before.arrays
        ]:
            features = join_features(parts)
            was, now = (
                sum(
                    each.state != "unknown" and each.top[0].label == name for each in decider.decide(features)
                )
                for decider in deciders
            )
            if now < was:
                lost[name] = was - now, len(features.experts)
    return lost


def make_report(
    combined: Combined, photos: dict[str, int], repeated: int, additions: Sequence[Addition]
) -> Report:
    """Measure `additions`, which `combined` holds. `photos` counts each class's new ones."""
    others, photos = photos.get(OTHER, 0), {name: number for name, number in photos.items() if name != OTHER}
    taught = [name for name in photos if photos[name]]
    lines = [f"learned {some(taught)} from {count(sum(photos.values()), 'photo')}"] * bool(taught)
    lines += [f"learned {count(others, 'photo')} of other things, which are now unknown"] * bool(others)
    lines = lines or ["learned nothing new"]
    lines += [f"left out {count(repeated, 'photo')} that had been taught already"] * bool(repeated)
    answers = left_out_answers(combined, additions) if len(combined.classes) > 1 else []
    tally = Tally(answers)
    if answers:
        lines.append(
            f"accuracy on {count(len(answers), 'photo')}, each left out in turn: {tally.accuracy:.1%}"
        )
        weak = sorted(
            (name for name in tally.images if tally.among([name]) < 1), key=lambda name: tally.among([name])
        )
        if tallies := [f"{name} {tally.right[name]} of {tally.images[name]}" for name in weak]:
            lines.append(f"  weakest: {some(tallies, 5)}")
        if skipped := [name for name in taught if name not in tally.images]:
            lines.append(f"  not measured: {some(skipped)}")
    elif taught and len(combined.classes) == 1:
        lines.append("accuracy: nothing to tell apart yet. Teach a second class, or a --background.")
    elif taught and all(_is_correction(combined, name, photos[name]) for name in taught):
        lines.append("as a correction: that view has the label now, and similar ones lean towards it")
    elif taught:
        lines.append("accuracy: too few to tell. That takes two photos of a class that differ.")
    alike = too_alike(combined, taught, answers)
    lines += [f"{name} is much like {' and '.join(alike[name])}" for name in list(alike)[:_MOST_LINES]]
    if more := list(alike)[_MOST_LINES:]:
        lines.append(f"so are {some(more)}, to others")
    per_class = {name: result.accuracy for name, result in tally.per_class.items()}
    return Report(photos, tally.accuracy if answers else None, per_class, alike, tuple(lines))


def _is_correction(combined: Combined, name: str, photos: int) -> bool:
    known = combined.bundle_class(name) or sum(batch.photos for batch in combined.taught(name)) > photos
    return bool(known) and photos < FEWEST_FOR_A_CLUSTER


def _alike(photos: Sequence[TaughtPhoto]) -> dict[int, list[int]]:
    """Choose photos that differ, and list each one's near-duplicates, itself among them."""
    signatures, groups, covered = (
        np.stack([photo.signature for photo in photos]),
        dict[int, list[int]](),
        set[int](),
    )
    for index in range(len(photos)):
        if index not in covered and len(groups) < _MOST_JUDGED:
            groups[index] = np.flatnonzero(near_duplicates(signatures[index], signatures)).tolist()
            covered.update(groups[index])
    return groups
