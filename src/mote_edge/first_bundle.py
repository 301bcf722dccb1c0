"""Making a bundle with no classes, for a device that is taught from nothing."""

import logging
import tempfile
from pathlib import Path

from mote_edge.models.presets import preset_named
from mote_edge.models.recipe import RECIPES
from mote_edge.runtime.media.preprocessing import Framing
from mote_edge.runtime.store.bundle import BUNDLE, Bundle
from mote_edge.runtime.store.manifest import MANIFEST, read_manifest_alone
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)

_ROUNDING = 8
"""Half a patch, by which a backbone may move a preset's size."""


def ensure_bundle(
    folder: Path, preset: str | None = None, backbone: str | None = None, framing: Framing = "centre"
) -> None:
    """Make a bundle in a folder that has none. One that is there must have the size of `preset`, if that is
    given."""
    settings = preset_named(preset or "accurate")
    if (folder / MANIFEST).exists():
        bundle = Bundle.described(folder, read_manifest_alone(folder, BUNDLE))
        if preset and abs(bundle.preprocessing.size - settings.size) > _ROUNDING:
            raise MoteError(
                f"--preset {preset} is for {settings.size} px, and the bundle in {folder} has "
                f"{bundle.preprocessing.size}. Leave --preset out, or give another --bundle."
            )
        return
    if folder.is_file():
        raise MoteError(f"{folder} is a file. Give --bundle the name of a folder.")
    from mote_edge.export.writer import start_bundle
    from mote_edge.models.backbone.backbone import Backbone
    from mote_edge.models.backbone.checkpoints import find_backbone

    log.info("there is no bundle in %s yet, so one is made", folder)
    recipe = RECIPES["default"].changed(framing=framing)
    with (
        tempfile.TemporaryDirectory() as downloads
    ):  # the bundle holds the weights, and a device's disk is small
        spec, weights = find_backbone(backbone or settings.backbone, Path(downloads))
        loaded = Backbone(
            spec, weights, spec.nearest_size(settings.size) if preset else spec.default_size, recipe.reading
        )
    start_bundle(folder, loaded, recipe, settings.precision)
