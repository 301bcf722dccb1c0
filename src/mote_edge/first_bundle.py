"""Making a bundle with no classes, for a device that is taught from nothing."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from mote_edge.models.backbone.spec import BackboneSpec, is_named
from mote_edge.models.presets import preset_named
from mote_edge.models.recipe import RECIPES
from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.data.folders import ClassFolders
from mote_edge.runtime.data.preprocessing import Framing
from mote_edge.runtime.device.device import Device, Setup
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.framing import choose_framing
from mote_edge.runtime.heads.label.sampling import sample_of
from mote_edge.runtime.heads.label.summaries import preprocessing_in
from mote_edge.runtime.package.bundle import BUNDLE, Bundle
from mote_edge.runtime.package.manifest import MANIFEST, read_manifest_alone
from mote_edge.runtime.package.staging import Staging, writing
from mote_edge.runtime.package.taught_file import TaughtFile
from mote_edge.runtime.system.errors import MoteError

log = logging.getLogger(__name__)

_ROUNDING = 8
"""Half a patch, by which a backbone may move a preset's size."""


def ensure_bundle(folder: Path, preset: str | None = None, backbone: str | None = None) -> None:
    """Make a bundle in a folder that has none. One that is there must fit any `preset`."""
    settings = preset_named(preset or "accurate")
    if (folder / MANIFEST).exists():
        _check(Bundle.described(folder, read_manifest_alone(folder, BUNDLE)), preset, backbone)
    else:
        _start(folder, backbone or settings.backbone, lambda *_: preset)


def _start(folder: Path, backbone: str, preset_for: Callable[[BackboneSpec, Path], str | None]) -> None:
    if folder.is_file():
        raise MoteError(f"{folder} is a file. Give --bundle the name of a folder.")
    from mote_edge.export.writer import start_bundle
    from mote_edge.models.backbone.backbone import Backbone
    from mote_edge.models.backbone.checkpoints import find_backbone, find_cnn

    log.info("there is no bundle in %s yet, so one is made", folder)
    # The bundle holds the weights, and a device's disk is small. They are read as the bundle is written.
    with tempfile.TemporaryDirectory() as downloads:
        spec, weights = find_backbone(backbone, Path(downloads))
        preset = preset_for(spec, weights)
        settings = preset_named(preset or "accurate")
        recipe = settings.applied_to(RECIPES["default"])
        size = spec.nearest_size(settings.size) if preset else spec.default_size
        cnn = find_cnn(spec, weights, Path(downloads))
        start_bundle(folder, Backbone(spec, weights, size, recipe.reading, cnn), recipe, settings.precision)


def _check(bundle: Bundle, preset: str | None, backbone: str | None) -> None:
    """Another `backbone` is no error, as a service keeps its flags when an update changes its bundle."""
    folder, present, size = bundle.folder, bundle.manifest["backbone"], bundle.preprocessing.size
    if preset:
        wanted, advice = preset_named(preset), "Leave --preset out, or give another --bundle."
        if not backbone and wanted.needs_another(present["name"]):
            raise MoteError(
                f"--preset {preset} is for {wanted.backbone}, and the bundle in {folder} has "
                f"{present['name']}. {advice}"
            )
        if abs(size - wanted.size) > _ROUNDING:
            raise MoteError(
                f"--preset {preset} is for {wanted.size} px, and the bundle in {folder} has {size}. {advice}"
            )
    if backbone and not is_named(backbone, present["name"], present["sha256"]):
        log.warning(
            "--backbone %s is not used, as the bundle in %s has %s already. To use it, give another --bundle",
            backbone,
            folder,
            present["name"],
        )


def ensure_bundle_for(folder: Path, file: TaughtFile) -> None:
    """Make a bundle that fits a taught file, in a folder that has none. An untaught one takes its framing."""
    wanted = preprocessing_in(file.spaces[LABEL])
    if not (folder / MANIFEST).exists():
        from mote_edge.taught_spaces import preset_of

        _start(folder, file.backbone, partial(preset_of, file))
    with Device(folder) as device:
        untaught = not device.catalogue.classes and "signature" not in device.bundle.manifest
    if untaught and not device.bundle.tasks:
        framed_device(folder, Setup(), {}, wanted.framing).close()


def framed_device(
    folder: Path, setup: Setup, classes: ClassFolders, framing: Framing | None = None
) -> Device:
    """Open a bundle to teach. One that `teach` made takes the framing given, or what its photos need."""
    device = Device(folder, setup)
    bundle, present = device.bundle, device.bundle.preprocessing
    if framing is None and not (bundle.tasks or device.catalogue.classes or device.catalogue.others.lessons):
        sample = sample_of(list(classes.values()), present.size)
        framing = choose_framing(
            sample, present, lambda pixels: Features.of(device.encoder.full(pixels)).descriptor
        )
        if framing == "whole":
            log.info("these photos need more than their central square, so every picture is seen whole")
    if framing in (None, present.framing):
        return device
    device.close()
    if bundle.tasks:
        raise MoteError(
            f"the model of {folder} was started with --framing {present.framing}. Leave --framing out."
        )
    with writing(folder, wait=True), Staging(folder, BUNDLE) as staging:
        changed = {"preprocessing": asdict(replace(present, framing=framing))}
        staging.describe(bundle.manifest | changed, bundle.manifest["files"])
        staging.commit()
    return Device(folder, setup)
