"""Finding out which features a taught file holds, with no bundle at hand."""

from dataclasses import replace
from pathlib import Path

from mote_edge.export.reference import reference_outputs
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.spec import BackboneSpec
from mote_edge.models.presets import PRESETS
from mote_edge.models.recipe import RECIPES
from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.classes.spaces import Space
from mote_edge.runtime.heads.label.summaries import label_space, preprocessing_in
from mote_edge.runtime.package.taught_file import TaughtFile


def space_of(backbone: Backbone) -> Space:
    return Space(LABEL, label_space(backbone.preprocessing, reference_outputs(backbone)))


def preset_of(file: TaughtFile, spec: BackboneSpec, weights: Path) -> str | None:
    """Name the first preset that gives the file's features. Its size alone would fit more than one."""
    wanted = preprocessing_in(file.spaces[LABEL])
    for name, preset in PRESETS.items():
        reading = replace(preset.applied_to(RECIPES["default"]).reading, framing=wanted.framing)
        fits = spec.nearest_size(preset.size) == wanted.size
        if fits and space_of(Backbone(spec, weights, wanted.size, reading)).is_like(file.spaces[LABEL]):
            return name
    return None
