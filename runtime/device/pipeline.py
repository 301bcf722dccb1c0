"""A device that answers: it keeps the encoder running, and each head ready for the next picture."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mote_edge.runtime.classes.catalogue import KnownClass, Task
from mote_edge.runtime.classes.device_catalogue import Catalogue
from mote_edge.runtime.classes.examples import FIND, INSPECT
from mote_edge.runtime.device.device import Device, Setup
from mote_edge.runtime.device.listing import teach_again_notice, to_teach_again
from mote_edge.runtime.device.stages import Stages
from mote_edge.runtime.encoder.backends.runner import Runner
from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD
from mote_edge.runtime.system.types import Arrays, Picture, Pixels

if TYPE_CHECKING:  # a device that only labels does not load it
    from mote_edge.runtime.heads.find.finding import Finding
    from mote_edge.runtime.heads.inspect.inspection import Inspection
    from mote_edge.runtime.heads.inspect.inspector import Inspector

__all__ = ["Pipeline", "Setup"]

log = logging.getLogger(__name__)

_AGAIN = "learning the taught classes again"


class Pipeline(Device):
    def __init__(
        self,
        bundle: Path | Bundle,
        setup: Setup | None = None,
        like: Pipeline | None = None,
        folder: Path | None = None,
    ) -> None:
        """`like` has the same graph, and shares its encoder: close only one of the two."""
        self._shared_encoder = like and like.encoder
        self._finding_lock, self.changes = threading.RLock(), 0
        try:
            super().__init__(bundle, setup, folder=folder)
        except BaseException:
            if not like and (encoder := vars(self).get("_encoder")):
                encoder.close()
            raise
        # By the time that more passes are started, others may be writing over the bundle's files.
        self.bundle = replace(self.bundle, may_be_mapped=False)

    def _start(self) -> None:
        super()._start()
        vars(self).pop("shipped", None)
        self._encoder = self._shared_encoder or self._encoder
        self._findings: dict[int | None, Finding] = {}
        self._inspector: Inspector | None = None
        self.label_head.prepare(self.catalogue, _AGAIN)
        # Before the encoder starts, so that the scratch memory of the two does not add up.
        self.decider = self.label_head.answerer(self.catalogue, self.setup.choices)
        self.probe_features = self.bundle.arrays(self.bundle.probe_files[1])
        self.backend: str = self.encoder.backend
        self.runner: Runner = self.encoder.main
        self.to_teach_again = to_teach_again(self)
        if self.to_teach_again:
            log.warning("%s", teach_again_notice(self.to_teach_again))
        if self.finds:
            self.head(FIND).prepare(self.catalogue, _AGAIN)
            self.finding()
        if self.setup.inspect:
            self.head(INSPECT).prepare(self.catalogue, _AGAIN)
            self.inspector()

    def _take(self, catalogue: Catalogue) -> None:
        choices = replace(self.setup.choices, strict=False)
        with ONE_BLAS_THREAD:  # the frames need the other cores
            self.decider = self.label_head.answerer(catalogue, choices)
        self.changes += 1
        with self._finding_lock:
            tiles = choices.tiles  # the stream's own is made here, so that no frame waits for it
            self._findings = {tiles: self._new_finding(catalogue, tiles)} if self.finds else {}
            self._inspector = self._new_inspector(catalogue) if self.setup.inspect else None
            super()._take(catalogue)
        self.changes += 1

    @property
    def classes(self) -> list[tuple[KnownClass, Task]]:
        return self.decider.classes

    @property
    def named(self) -> dict[str, KnownClass]:
        return {known.name: known for known, _ in self.classes}

    @property
    def version(self) -> str:
        """It changes whenever the same picture may get another answer."""
        return f"{self.bundle.id} {self.catalogue.taught.version} {self.changes}"

    @property
    def finds(self) -> bool:
        """Whether it was started in order to find objects."""
        return self.setup.find

    def finding(self, tiles: int | None = None) -> Finding:
        """From any thread. The first call starts the passes for objects."""
        tiles = self.setup.choices.tiles if tiles is None else tiles
        if finding := self._findings.get(tiles):
            return finding
        with self._finding_lock:
            finding = self._findings[tiles] = self._new_finding(self.catalogue, tiles)
            return finding

    def _new_finding(self, catalogue: Catalogue, tiles: int | None) -> Finding:
        with ONE_BLAS_THREAD:
            choices = replace(self.setup.choices, strict=False, tiles=tiles)
            finding: Finding = self.head(FIND).answerer(catalogue, choices)
            return finding

    def inspector(self) -> Inspector:
        """From any thread. The first call starts the pass for parts."""
        if inspector := self._inspector:
            return inspector
        with self._finding_lock:
            inspector = self._inspector = self._new_inspector(self.catalogue)
            return inspector

    def _new_inspector(self, catalogue: Catalogue) -> Inspector:
        with ONE_BLAS_THREAD:
            inspector: Inspector = self.head(INSPECT).answerer(catalogue, self.setup.choices)
            return inspector

    def inspect(
        self,
        picture: Picture,
        answer: Prediction,
        objects: Objects | None = None,
        expected: str | None = None,
    ) -> tuple[Inspection, Objects | None]:
        """Check a picture that has been recognised or, if its things were found, each of those."""
        if objects is None:
            return self.inspector().check(picture, answer, expected), None
        objects = self.inspector().check_things(picture, objects, expected)
        return objects.inspection((0, 0, picture.shape[1], picture.shape[0])), objects

    def resize(self, pictures: Sequence[Picture]) -> Pixels:
        return np.stack(list(map(self.bundle.preprocessing, pictures)))

    def decide(self, outputs: Arrays) -> list[Prediction]:
        """Answer from the full pass alone. No routed expert is run, but a rule may read each one's place."""
        blank = len(self.decider.experts) if self.bundle.routed else 0
        return self.decider.decide(Features.of(outputs, max(1, blank) + self.bundle.rule.method.universal))

    @property
    def stages(self) -> Stages:
        return Stages(self.bundle, self.encoder, self.decider)

    def classify(self, picture: Picture) -> Prediction:
        return self.stages.answers([picture])[0].prediction
