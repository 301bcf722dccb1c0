"""What a bundle and its layer hold, together, for finding each class."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.heads.label.report import Report
from mote_edge.runtime.package.bundle import BUNDLE, Bundle
from mote_edge.runtime.package.layer import LAYER, Batch
from mote_edge.runtime.package.object_files import ObjectArrays
from mote_edge.runtime.system.wording import some

log = logging.getLogger(__name__)


class ObjectClasses:
    """It reads each file once."""

    def __init__(self) -> None:
        self._read: dict[str, ObjectArrays] = {}

    def of(self, bundle: Bundle, combined: Combined) -> dict[str, ObjectArrays]:
        """Give the classes that can be found. It does not matter in which order they were taught."""
        classes, stale, used = {}, [], dict[str, ObjectArrays]()
        for name in combined.classes:
            own, parts = combined.bundle_class(name), dict[str, ObjectArrays]()
            if own and (file := own.heads.get("find")):
                with BUNDLE.parsing(bundle.folder):
                    read = self._read.get(file) or ObjectArrays.from_arrays(bundle.arrays(file))
                parts[file] = read
            for batch, arrays in self._taught(combined, name):
                if not (own and batch.id in own.lessons):
                    parts[str(batch.objects)] = arrays
            used |= parts
            if fitting := [each for each in parts.values() if each.fits(bundle.backbone)]:
                classes[name] = ObjectArrays.join(fitting)
            elif parts:
                stale.append(name)
        self._read = used
        if stale:
            log.warning("%s cannot be found with this bundle's backbone: teach it again", some(stale))
        return classes

    def taught(self, combined: Combined, name: str) -> list[tuple[Batch, ObjectArrays]]:
        """Give the layer's batches of a class that fit the bundle."""
        return [pair for pair in self._taught(combined, name) if pair[1].fits(combined.bundle.backbone)]

    def hashes(self, combined: Combined, name: str) -> set[int]:
        return {key for _, arrays in self.taught(combined, name) for key in arrays.hashes}

    def _taught(self, combined: Combined, name: str) -> list[tuple[Batch, ObjectArrays]]:
        layer, pairs = combined.layer, []
        for batch in sorted(combined.object_batches.get(name, ()), key=lambda each: each.id):
            file = str(batch.objects)
            with LAYER.parsing(layer.folder):
                pairs.append((batch, self._read.get(file) or ObjectArrays.from_arrays(layer.arrays(file))))
        return pairs


def with_found(report: Report, names: Sequence[str]) -> Report:
    """Add that some classes were taught to be found."""
    lines = [
        line
        for line in str(report).splitlines()
        if not line.startswith(("learned nothing", "nothing changed"))
    ]
    return replace(report, _lines=(*lines, f"learned to find {some(names)}")) if names else report
