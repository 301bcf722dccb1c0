"""A bundle at work: resizing, the graph and the decision, apart for callers that time or batch them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mote_edge.runtime.backends.choice import open_runner
from mote_edge.runtime.backends.runner import Runner, RunnerOptions
from mote_edge.runtime.classes.features import Features
from mote_edge.runtime.decisions.choices import Choices
from mote_edge.runtime.decisions.decider import Decider, Prediction
from mote_edge.runtime.store.bundle import Bundle
from mote_edge.runtime.store.manifest import consistently
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.hardware import usable_cores
from mote_edge.runtime.system.types import Arrays, Picture, Pixels


@dataclass(frozen=True)
class Setup:
    """How this device runs any bundle."""

    backend: str = "auto"
    threads: int | None = None
    choices: Choices = field(default_factory=Choices)


class Pipeline:
    def __init__(
        self, bundle: Path | Bundle, setup: Setup | None = None, like: Pipeline | None = None
    ) -> None:
        """`like` has the same graph, and shares its runner: close only one of the two."""
        setup = setup or Setup()
        if setup.threads is not None and setup.threads < 1:
            raise MoteError(f"threads must be 1 or more, not {setup.threads}.")
        self.threads = setup.threads or usable_cores()
        if isinstance(bundle, Bundle):
            self._load(bundle, setup, like)
        else:
            consistently(bundle, lambda: self._load(Bundle.open(bundle), setup, like))

    def _load(self, bundle: Bundle, setup: Setup, like: Pipeline | None) -> None:
        self.bundle = bundle
        # Before the runner, so that the scratch memory of the two does not add up.
        self.decider = Decider(bundle.tasks, bundle.knowledge(), bundle.rule, setup.choices)
        self.classes = self.decider.classes
        self.probe_features = bundle.arrays(bundle.probe_files[1])
        options = RunnerOptions(self.threads)
        opened = (like.backend, like.runner) if like else open_runner(bundle, setup.backend, options)
        self.backend: str = opened[0]
        self.runner: Runner = opened[1]

    def close(self) -> None:
        self.runner.close()

    def resize(self, pictures: Sequence[Picture]) -> Pixels:
        return np.stack(list(map(self.bundle.preprocessing, pictures)))

    def decide(self, outputs: Arrays) -> list[Prediction]:
        return self.decider.decide(Features.of(outputs, 1 + self.bundle.rule.method.universal))

    def classify(self, picture: Picture) -> Prediction:
        return self.decide(self.runner.run(self.resize([picture])))[0]
