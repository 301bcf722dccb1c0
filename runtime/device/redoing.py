"""Making a layer's rows again from its kept pictures, for a bundle that gives other features."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.device.learning import Describer, batch_arrays
from mote_edge.runtime.device.spaces import file_of_space
from mote_edge.runtime.package.layer import OTHER, Batch, Layer, changing
from mote_edge.runtime.package.staging import Staging
from mote_edge.runtime.system.progress import progress
from mote_edge.runtime.system.types import Arrays
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)

_SAVED_AT_ONCE = 20


def redo_rows(combined: Combined, describer: Describer) -> Combined:
    """Give the classes with all the rows that can be had, and name those that need teaching again."""
    layer, made = combined.layer, dict[str, Arrays]()
    batches = [batch for batch in combined.lacking if batch.id in layer.pictures]
    with progress("learning the taught classes again", len(batches)) as advance:
        for start in range(0, len(batches), _SAVED_AT_ONCE):
            part = {
                batch.id: _redone(combined, describer, batch) for batch in batches[start:][:_SAVED_AT_ONCE]
            }
            made |= part
            advance(len(part))
            try:
                with changing(layer.folder) as (present, staging):
                    with_arrays(present, staging, combined.space, part).commit(staging)
            except OSError as error:
                log.warning(
                    "cannot save in %s (%s), so each start learns its classes again",
                    layer.folder,
                    error.strerror,
                )
    return Combined(combined.bundle, layer, combined, made) if made else combined


def with_arrays(layer: Layer, staging: Staging, space: Arrays, batches: Mapping[str, Arrays]) -> Layer:
    file = file_of_space(layer, space) or staging.add_arrays("space", space)
    return layer.with_rows(file, {key: staging.add_arrays("rows", arrays) for key, arrays in batches.items()})


def teach_again_notice(names: Sequence[str]) -> str:
    return (
        f"the bundle has another backbone, size or shared adapter, and this device kept no pictures of "
        f"{some(names, 50)}: teach {'it' if len(names) == 1 else 'them'} again"
    )


def _redone(combined: Combined, describer: Describer, batch: Batch) -> Arrays:
    layer = combined.layer
    pictures = [(0, read_image(layer.path(file))) for file in layer.pictures[batch.id]]
    name = combined.present_name(batch.name)
    earlier = next(files[batch.id] for files in layer.rows.values() if batch.id in files)
    other = batch.name == OTHER
    photos = list(describer.photos(pictures, combined.expert_of(name), views=not other))
    arrays = batch_arrays(photos, partial(combined.expert_weights, name), every_sample=other)
    return arrays | {"hashes": layer.arrays(earlier)["hashes"]}
