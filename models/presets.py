"""Named trades of accuracy for speed."""

from typing import NamedTuple

from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.models.recipe import Recipe
from mote_edge.runtime.system.errors import MoteError


class Preset(NamedTuple):
    backbone: str
    size: int
    precision: str
    corners: bool = True
    further_views: int = 0
    earlier_size: int | None = None
    """What it was in an earlier release, and still is to that release's models."""

    def applied_to(self, recipe: Recipe) -> Recipe:
        changed = recipe.changed(corners=self.corners, further_views=self.further_views)
        return changed if recipe.adapters.routed else recipe

    def precision_for(self, recipe: Recipe) -> str:
        """Other recipes than today's default are for comparisons and stored models, and stay in fp32."""
        return "fp32" if self.precision == "auto" and not recipe.adapters.routed else self.precision


PRESETS = {
    "fast": Preset(DEFAULT_BACKBONE, 98, "int8", corners=False, further_views=3, earlier_size=84),
    "balanced": Preset(DEFAULT_BACKBONE, 140, "int8"),
    "accurate": Preset(DEFAULT_BACKBONE, 224, "auto"),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise MoteError(f'there is no preset "{name}". Give one of {", ".join(PRESETS)}.')
    return PRESETS[name]
