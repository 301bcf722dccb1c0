"""A bundle together with what was taught on it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from mote_edge.runtime.classes.changes import Draft, changing
from mote_edge.runtime.classes.database import CorruptError
from mote_edge.runtime.classes.device_catalogue import Catalogue
from mote_edge.runtime.device.opening import open_store, taught_folder
from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.heads.head import Head, head_named
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.head import LabelHead
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.manifest import consistently
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.hardware import usable_cores

_Self = TypeVar("_Self", bound="Device")


@dataclass(frozen=True)
class Setup:
    """How this device runs any bundle."""

    backend: str = "auto"
    threads: int | None = None
    choices: Choices = field(default_factory=Choices)
    find: bool = False
    """Be ready to find objects from the start, and refuse a bundle that cannot."""
    inspect: bool = False
    """The same, for inspecting parts."""


class Device:
    """It can be listed, changed and taught. Its encoder starts only when a picture has to be described."""

    def __init__(
        self, bundle: Path | Bundle, setup: Setup | None = None, *, folder: Path | None = None
    ) -> None:
        """`folder` is the one that the user named, where the bundle is a copy from elsewhere."""
        self.setup = setup = setup or Setup()
        if setup.threads is not None and setup.threads < 1:
            raise MoteError(f"threads must be 1 or more, not {setup.threads}.")
        self.threads = setup.threads or usable_cores()
        self.folder = folder or (bundle.folder if isinstance(bundle, Bundle) else bundle)
        self._encoder: Encoder | None = None
        self._starting, self._refreshing = threading.Lock(), threading.Lock()
        if isinstance(bundle, Bundle):
            self._open(bundle)
        else:
            consistently(bundle, lambda: self._open(Bundle.open(bundle)))

    def _open(self, bundle: Bundle) -> None:
        self.bundle, taught = bundle, taught_folder(self.folder)
        try:
            self.store = open_store(taught, bundle)
            self._start()
        except CorruptError:
            self.store = open_store(taught, bundle, damaged=True)
            self._start()

    def _start(self) -> None:
        self._heads: dict[str, Head] = {}
        self.catalogue = Catalogue(self.bundle.tasks, self.store.read())

    @property
    def rule(self) -> Rule:
        return self.bundle.rule

    @cached_property
    def shipped(self) -> ClassStatistics | None:
        """The bundle's own statistics, if it has classes."""
        return self.bundle.class_statistics() if self.bundle.tasks else None

    @property
    def encoder(self) -> Encoder:
        with self._starting:
            if self._encoder is None:
                self._encoder = Encoder(self.bundle, self.setup.backend, RunnerOptions(self.threads))
            return self._encoder

    def head(self, name: str) -> Head:
        return self._heads.get(name) or self._heads.setdefault(name, head_named(name)(self))

    @property
    def label_head(self) -> LabelHead:
        return cast(LabelHead, self.head(LabelHead.name))

    def refresh(self) -> None:
        """Take what the store holds now. Another thread may go on labelling meanwhile."""
        with self._refreshing:
            if self.store.version != self.catalogue.taught.version:
                self._take(Catalogue(self.bundle.tasks, self.store.read()))
            if self.store.fault and self.store.database.file.exists():
                self.store.fault = None

    def _take(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        for head in list(self._heads.values()):
            head.forget(catalogue)

    @contextmanager
    def changing(self) -> Iterator[tuple[Draft, Catalogue]]:
        """Give a draft, and the classes before it. Once it is committed, this device has the change."""
        with changing(self.store) as draft:
            yield draft, Catalogue(self.bundle.tasks, draft.before)
        self.refresh()

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()
        self.store.database.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
