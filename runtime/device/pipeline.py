"""A bundle at work: resizing, the graph and the decision, apart for callers that time or batch them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.device.combining import Combined
from mote_edge.runtime.device.learning import Describer
from mote_edge.runtime.device.object_classes import ObjectClasses
from mote_edge.runtime.device.redoing import redo_rows, teach_again_notice
from mote_edge.runtime.device.stages import Stages
from mote_edge.runtime.encoder.backends.runner import Runner, RunnerOptions
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.decider import NoClasses, Prediction
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.layer import LAYER_FOLDER, Layer
from mote_edge.runtime.package.manifest import consistently
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.hardware import usable_cores
from mote_edge.runtime.system.types import Arrays, Picture, Pixels

if TYPE_CHECKING:  # a device that only labels does not load them
    from mote_edge.runtime.device.finding import Finding, ObjectRunners
    from mote_edge.runtime.heads.find.passes import Passes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """How this device runs any bundle."""

    backend: str = "auto"
    threads: int | None = None
    choices: Choices = field(default_factory=Choices)
    decides: bool = True
    """Teaching alone needs only the graph, and starts sooner without the rule."""
    find: bool = False
    """Be ready to find objects from the start, and refuse a bundle that cannot."""
    tiles: int | None = None
    """Along a picture's long side. None is as the classes were taught."""


class Pipeline:
    def __init__(
        self,
        bundle: Path | Bundle,
        setup: Setup | None = None,
        like: Pipeline | None = None,
        layer: Path | None = None,
    ) -> None:
        """`like` has the same graph, and shares its runner: close only one of the two.

        `layer` is the folder of what the device was taught, where that is not in the bundle's.
        """
        self._setup = setup = setup or Setup()
        if setup.threads is not None and setup.threads < 1:
            raise MoteError(f"threads must be 1 or more, not {setup.threads}.")
        self.threads = setup.threads or usable_cores()
        self.layer_folder = layer or (bundle.folder if isinstance(bundle, Bundle) else bundle) / LAYER_FOLDER
        self._refreshing, self._changes = threading.Lock(), 0
        self._opening = threading.RLock()
        self._object_runners: list[ObjectRunners] = like._object_runners if like else []
        """One, once it is needed."""
        self._object_classes = ObjectClasses()
        self._findings: dict[int | None, Finding] = {}
        if isinstance(bundle, Bundle):
            self._load(bundle, like)
        else:
            consistently(bundle, lambda: self._load(Bundle.open(bundle), like))

    def _load(self, bundle: Bundle, like: Pipeline | None) -> None:
        self.bundle, folder = bundle, self.layer_folder
        self.combined = consistently(folder, lambda: Combined(bundle, Layer.open(folder)))
        redo = self.combined.lacking
        # Before the runner, so that the scratch memory of the two does not add up.
        decides = self._setup.decides and not redo
        self.decider = self.combined.decider(self._setup.choices, cascade=True) if decides else NoClasses()
        self.probe_features = bundle.arrays(bundle.probe_files[1])
        options = RunnerOptions(self.threads)
        self.runners: Encoder = like.runners if like else Encoder(bundle, self._setup.backend, options)
        self.backend: str = self.runners.backend
        self.runner: Runner = self.runners.main
        if redo:
            self._take_layer(self._setup.choices)
            if names := self.combined.to_teach_again:
                log.warning("%s", teach_again_notice(names))
        if self._setup.find:
            try:
                self._open_object_runners(bundle)
                self.finding()
            except BaseException:
                if not like:
                    self.close()
                raise

    @property
    def classes(self) -> list[tuple[KnownClass, Task]]:
        return self.decider.classes

    @property
    def version(self) -> str:
        """It changes whenever the same picture may get another answer."""
        return f"{self.bundle.id} {self._changes}"

    def refresh(self) -> None:
        """Take what the layer holds now. Another thread may go on labelling meanwhile."""
        with self._refreshing:
            if Layer.open(self.layer_folder).id != self.combined.layer.id:
                self._take_layer(replace(self._setup.choices, strict=False))

    def _take_layer(self, choices: Choices) -> None:
        def read() -> Combined:
            combined = Combined(self.bundle, Layer.open(self.layer_folder), self.combined)
            return redo_rows(combined, Describer(self.bundle, self.runners))

        combined = consistently(self.layer_folder, read)
        if self._setup.decides:
            same = self.classes and list(combined.classes) == list(self.combined.classes)
            # A correction holds at once, while the whitening is made again.
            if same and self.combined.stats:
                combined.correct(self.decider, self.combined.stats)
                self._changes += 1
            with ONE_BLAS_THREAD:  # the frames need the other cores
                self.decider = combined.decider(choices, cascade=True)
        with self._opening:
            findings = {}
            if self._setup.find and self._findings:  # here, so that no frame waits for it
                findings[self._setup.tiles] = self._new_finding(combined, self._setup.tiles)
            self.combined, self._findings, self._changes = combined, findings, self._changes + 1

    @property
    def finds(self) -> bool:
        """Whether it was started in order to find objects."""
        return self._setup.find

    @property
    def passes(self) -> Passes:
        # By now the folder may be one that others write to.
        return self._open_object_runners(replace(self.bundle, may_be_mapped=False)).passes

    def finding(self, tiles: int | None = None) -> Finding:
        """From any thread. The first call starts the graphs for objects."""
        tiles = self._setup.tiles if tiles is None else tiles
        if finding := self._findings.get(tiles):
            return finding
        with self._opening:
            finding = self._findings[tiles] = self._new_finding(self.combined, tiles)
            return finding

    def _new_finding(self, combined: Combined, tiles: int | None) -> Finding:
        from mote_edge.runtime.device.finding import Finding

        with ONE_BLAS_THREAD:
            passes, classes = self.passes, self._object_classes.of(self.bundle, combined)
            return Finding(classes, self.decider, passes, tiles, self._setup.choices.threshold)

    def _open_object_runners(self, bundle: Bundle) -> ObjectRunners:
        from mote_edge.runtime.device.finding import ObjectRunners

        with self._opening:
            if not self._object_runners:
                self._object_runners.append(ObjectRunners(bundle, self.backend, self.threads))
            return self._object_runners[0]

    def close(self) -> None:
        for runners in self._object_runners:
            runners.close()
        self.runners.close()

    def run(self, pixels: Pixels) -> Arrays:
        """Run the full pass, from any thread."""
        return self.runners.full(pixels)

    def resize(self, pictures: Sequence[Picture]) -> Pixels:
        return np.stack(list(map(self.bundle.preprocessing, pictures)))

    def decide(self, outputs: Arrays) -> list[Prediction]:
        """Answer from the full pass alone. No routed expert is run, but a rule may read each one's place."""
        blank = len(self.decider.experts) if self.bundle.routed else 0
        return self.decider.decide(Features.of(outputs, max(1, blank) + self.bundle.rule.method.universal))

    @property
    def stages(self) -> Stages:
        return Stages(self.bundle, self.runners, self.decider)

    def classify(self, picture: Picture) -> Prediction:
        return self.stages.answers([picture], self.resize([picture]))[0].prediction
