"""Telling whether two bundles or models give the same features, so that the rows of one fit the other.

They do if they crop pictures alike and describe the probe pictures alike. That covers the backbone, the size
and the shared adapter, and leaves out the precision and the experts.
"""

import json
from dataclasses import asdict

import numpy as np

from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.layer import Layer
from mote_edge.runtime.system.types import Arrays

_ROUNDING = 1e-3


def feature_space(preprocessing: Preprocessing, probe_outputs: Arrays) -> Arrays:
    settings = np.frombuffer(json.dumps(asdict(preprocessing)).encode(), np.uint8)
    return {"preprocessing": settings, "probes": Features.of(probe_outputs).descriptor}


def space_of(bundle: Bundle) -> Arrays:
    return feature_space(bundle.preprocessing, bundle.arrays(bundle.probe_files[1]))


def preprocessing_in(space: Arrays) -> Preprocessing:
    return Preprocessing(**json.loads(space["preprocessing"].tobytes()))


def same_space(first: Arrays, second: Arrays) -> bool:
    return (
        preprocessing_in(first) == preprocessing_in(second)
        and first["probes"].shape == second["probes"].shape
        and bool(np.linalg.norm(first["probes"] - second["probes"]) < _ROUNDING)
    )


def file_of_space(layer: Layer, space: Arrays) -> str | None:
    return next((file for file in layer.rows if same_space(layer.arrays(file), space)), None)
