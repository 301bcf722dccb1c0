"""What labelling stores: the features of each example, and a summary of each lesson.

A summary is one row of `Statistics`. That of a correction, or of other things, has each photo's features too.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from mote_edge.runtime.classes.clusters import FEWEST_FOR_A_CLUSTER
from mote_edge.runtime.classes.statistics import Statistics
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.encoder.features import Features, end_to_end
from mote_edge.runtime.system.types import Arrays, Floats

DIRECTIONS = 16
SAMPLE = "sample."
_VIEWS = ("views", "small_views")


def label_space(preprocessing: Preprocessing, probe_outputs: Arrays) -> Arrays:
    """This covers the backbone, the size and the shared adapter, but not the precision or the experts."""
    settings = np.frombuffer(json.dumps(asdict(preprocessing)).encode(), np.uint8)
    return {"settings": settings, "probes": Features.of(probe_outputs).descriptor}


def preprocessing_in(space: Arrays) -> Preprocessing:
    return Preprocessing(**json.loads(space["settings"].tobytes()))


def example_features(features: Features, expert: Floats) -> Arrays:
    """Keep a photo's own features, which come first, and the descriptors of its further views."""
    arrays = {name: part[:1] for name, part in features.arrays().items()}
    arrays |= {"experts": expert[None, None], "views": features.descriptor[1:]}
    if features.centre_means is not None:  # the descriptor then reads no earlier class token
        arrays["class_tokens"] = arrays["class_tokens"][:, -1:]
    if features.small is not None:
        arrays["small_views"] = end_to_end(features.small)[1:]
    return {name: part.astype(np.float16) for name, part in arrays.items()}


def photos_of(examples: Sequence[Arrays]) -> Features:
    """Join some examples' own features."""
    return Features(**_joined(examples, Features._fields, None))


def summarise(examples: Sequence[Arrays], views: int, *, corrects: bool = True) -> Arrays:
    further = _joined(examples, _VIEWS, views)
    row = Statistics.of_class(0, photos_of(examples), DIRECTIONS, *map(further.get, _VIEWS)).to_arrays()
    if len(examples) >= FEWEST_FOR_A_CLUSTER or not corrects:
        return row
    # There may be thousands of corrections, and most of their directions are zero.
    most = 2 * len(examples) * (1 + views)
    return {key: part[:, :most] if _is_padded(key) else part for key, part in row.items()} | samples(examples)


def samples(examples: Sequence[Arrays]) -> Arrays:
    arrays = photos_of(examples).arrays()
    return {SAMPLE + name: part.astype(np.float16) for name, part in arrays.items() if name != "experts"}


def row_of(summary: Arrays, class_id: int) -> Statistics:
    arrays = summary | {"class_ids": np.array([class_id])}
    for key in filter(_is_padded, summary):
        _, have, width = summary[key].shape
        if lacking := DIRECTIONS // (2 if key.startswith("small.") else 1) - have:
            arrays[key] = np.concatenate([summary[key], np.zeros((1, lacking, width), np.float16)], axis=1)
    return Statistics.from_arrays(arrays)


def has_samples(summary: Arrays) -> bool:
    return f"{SAMPLE}class_tokens" in summary


def sample_features(summary: Arrays) -> Features:
    sampled = (key for key in summary if key.startswith(SAMPLE))
    return Features.of({key.removeprefix(SAMPLE): summary[key].astype(np.float32) for key in sampled})


def sample_descriptors(summary: Arrays) -> Floats:
    return sample_features(summary).descriptor


def small_samples(summary: Arrays) -> Floats:
    """Give the small pass's descriptors, which have no width if it was not run."""
    small = sample_features(summary).small
    return np.zeros((0, 0)) if small is None else end_to_end(small)


def _is_padded(key: str) -> bool:
    return key in ("wide.directions", "expert.directions", "small.wide.directions")


def _joined(examples: Sequence[Arrays], names: Sequence[str], rows: int | None) -> Arrays:
    """Join the first `rows` of each of the arrays that all the examples have, in one shape."""
    present = (name for name in names if all(name in each for each in examples))
    shared = (name for name in present if len({each[name].shape[1:] for each in examples}) == 1)
    return {name: np.concatenate([e[name][:rows] for e in examples]).astype(np.float32) for name in shared}
