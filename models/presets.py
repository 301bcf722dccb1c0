"""Named trades of accuracy for speed."""

from dataclasses import replace
from typing import NamedTuple

from mote_edge.models.backbone.reading import Reading
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.system.errors import MoteError


class Preset(NamedTuple):
    backbone: str
    size: int
    precision: str
    corners: bool = True
    thinning: bool = True
    further_views: int = 0
    small_size: int = Reading.small_size
    eager: bool = False

    def applied_to(self, recipe: Recipe) -> Recipe:
        changed = recipe.changed(
            corners=self.corners,
            thinning=self.thinning and recipe.reading.thinning,
            further_views=self.further_views,
            small_size=self.small_size,
            rule=replace(recipe.rule, eager=self.eager),
        )
        return changed if recipe.adapters.routed else recipe

    def needs_another(self, backbone: str) -> bool:
        """Say whether a model or bundle that has this backbone lacks the one that the preset is for."""
        return self.backbone not in (DEFAULT_BACKBONE, backbone)

    def precision_for(self, recipe: Recipe) -> str:
        """Recipes with full experts are for comparisons, so their exports stay in fp32."""
        return "fp32" if self.precision == "auto" and not recipe.adapters.routed else self.precision


PRESETS = {
    "fast": Preset(DEFAULT_BACKBONE, 98, "int8", corners=False, further_views=3, small_size=128, eager=True),
    "balanced": Preset(DEFAULT_BACKBONE, 140, "int8"),
    "accurate": Preset(DEFAULT_BACKBONE, 224, "auto"),
    "large": Preset("dinov2-base", 224, "auto", thinning=False, further_views=1),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise MoteError(f'there is no preset "{name}". Give one of {", ".join(PRESETS)}.')
    return PRESETS[name]
