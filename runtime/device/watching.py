"""Serving a bundle folder, and changing to each intact bundle that arrives in it, between two frames."""

import gc
import math
import queue
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mote_edge.runtime.classes.database import WAY_BACK
from mote_edge.runtime.device.backup import restore
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.device.sharing import install
from mote_edge.runtime.device.trial import try_apart
from mote_edge.runtime.encoder.backends.cache import EngineCache
from mote_edge.runtime.encoder.backends.choice import may_use_gpu
from mote_edge.runtime.package.bundle import BUNDLE_FILE, Bundle
from mote_edge.runtime.package.install import rollback
from mote_edge.runtime.package.keeping import keeping
from mote_edge.runtime.package.manifest import MANIFEST, consistently, manifest_bytes
from mote_edge.runtime.package.signing import Trust
from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.events import Event, event
from mote_edge.runtime.system.memory import return_free_memory

LOOK_EVERY_S = 0.25
LOOK_AT_STORE_EVERY_S = 0.1
SETTLED_AFTER_S = 1.5
"""A folder that is not whole counts as still being copied until it has been quiet for this long."""
FIRST_RETRY_S = 60.0
"""A refused bundle is tried again, in case memory or the disk was at fault. Each wait is twice the last."""

_Listing = list[tuple[str, int, int, int]]


class Watcher:
    """Holds the serving `pipeline`. Only `poll` replaces it, so call that from the thread that uses it."""

    def __init__(
        self,
        folder: Path,
        setup: Setup | None = None,
        *,
        watch: bool = False,
        trust: Sequence[Path] = (),
        follow_store: bool = False,
    ) -> None:
        """With `watch` or `follow_store`, what other commands teach the device takes effect too."""
        self._folder = folder.absolute() if watch else folder
        self._setup = setup or Setup()
        self.trust, self._keys = trust, Trust(trust) if trust else None
        self._watches, self._updating, self._following = watch, threading.Lock(), threading.Lock()
        self._news: queue.SimpleQueue[tuple[Event | None, Pipeline | None]] = queue.SimpleQueue()
        self._closed, self._swapped = threading.Event(), threading.Event()
        self._reported: object = None
        jobs: list[Callable[[], None]] = [self._follow_store] if watch or follow_store else []
        if watch:
            self._kept = EngineCache().bundle_folder(folder)
            listing = _list(folder)
            self.pipeline, settled = self._start()
            _free_old_model()
            jobs.append(partial(self._watch, listing if settled else None))
        else:
            self.pipeline = consistently(
                folder, lambda: Pipeline(_unmapped(self._open(folder)), self._setup, folder=self._folder)
            )
        if fault := self.pipeline.store.fault:
            self._news.put((event("store_damaged", cause=fault), None))
        self._threads = [threading.Thread(target=job, name="watcher", daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def poll(self) -> list[Event]:
        """Change to a new bundle if one is ready, and tell what has happened. It never waits."""
        events = []
        while not self._news.empty():
            happened, successor = self._news.get()
            events += [{**happened, "time": time.time()}] if happened else []
            if successor:
                retired, self.pipeline = self.pipeline, successor
                _retire(retired, successor)
                del retired
                self._swapped.set()
                break
        return events

    def restore(self, backup: Path) -> Path | None:
        """Become the device of a backup, as `backup.restore` does, unless this setup cannot run it.

        It returns once `poll` has changed to that device, so call it from another thread.
        """

        def trial(bundle: Bundle, folder: Path) -> None:
            _retire(self._tested(bundle, self.pipeline, folder), self.pipeline)

        with self._updating, self._following:  # or the old bundle would set about learning the new store
            replaced = restore(backup, self._folder, self.trust, trial)
            self._change_to(self._open(self._folder))
        _free_old_model()
        return replaced

    def choose(self, setup: Setup) -> None:
        """Go on with another job or other choices, on the same engine. Like `restore`, it waits."""
        with self._updating, self._following:
            if setup != self._setup:
                serving = self.pipeline
                successor = Pipeline(serving.bundle, setup, serving, self._folder)
                successor.changes, self._setup = serving.changes + 1, setup
                self._hand_over(None, successor)

    def install(self, update: Path) -> None:
        """Install an update and change to it, or keep the present bundle if this setup cannot run it."""
        with self._updating, self._following:
            done = install([update], self._folder, self.trust)
            try:
                self._update()
            except Exception:
                if done.previous != done.bundle.id:
                    rollback(self._folder, self.trust)
                raise
        _free_old_model()

    def roll_back(self) -> None:
        with self._updating, self._following:
            rollback(self._folder, self.trust)
            self._update()
        _free_old_model()

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join(timeout=5)  # it may be waiting for another stream's build
        self.poll()
        self.pipeline.close()

    def _open(self, folder: Path) -> Bundle:
        return Bundle.open(folder, self._keys)

    def _start(self) -> tuple[Pipeline, bool]:
        """Give the first pipeline, and whether it is the watched folder's."""
        try:
            return consistently(self._folder, self._start_afresh)
        except Exception as error:
            try:
                pipeline = Pipeline(self._open(self._kept), self._setup, folder=self._folder)
            except (MoteError, OSError):
                raise error from None
            self._reject(error, pipeline)
            return pipeline, False

    def _start_afresh(self) -> tuple[Pipeline, bool]:
        bundle = self._open(self._folder)
        if may_use_gpu(bundle, self._setup.backend):
            with suppress(MoteError, OSError):
                kept = self._open(self._kept)
                if _engine_of(kept) != _engine_of(bundle):  # so the camera need not wait for an engine
                    return Pipeline(kept, self._setup, folder=self._folder), False
        return self._load(bundle, None), True

    def _watch(self, tried: _Listing | None) -> None:
        seen, changed_at = tried, time.monotonic()
        retry_at, patience = math.inf, FIRST_RETRY_S
        while not self._closed.wait(LOOK_EVERY_S):
            listing, now = _list(self._folder), time.monotonic()
            if listing != seen:
                seen, changed_at, patience = listing, now, FIRST_RETRY_S
            elif listing != tried or now >= retry_at:
                tried, retry_at = listing, math.inf
                try:
                    with self._updating:
                        self._update()
                    self._reported = None
                except Exception as error:  # whatever it is, the stream goes on
                    if isinstance(error, DamagedError) and now < changed_at + SETTLED_AFTER_S:
                        retry_at = changed_at + SETTLED_AFTER_S
                    elif _list(self._folder) == listing and not self._closed.is_set():
                        self._reject(error, self.pipeline)
                        retry_at, patience = time.monotonic() + patience, 2 * patience
                _free_old_model()

    def _follow_store(self) -> None:
        """Apart from the bundle's thread, since a correction cannot wait for an engine to be built."""
        told, failed = self.pipeline.catalogue.taught.version, None
        while not self._closed.wait(LOOK_AT_STORE_EVERY_S):
            with self._following:
                pipeline = self.pipeline
                try:
                    if (present := (id(pipeline), pipeline.store.version)) != failed:
                        failed = present
                        pipeline.refresh()
                        failed = None
                except Exception as error:  # whatever it is, the stream goes on
                    self._tell_store_fault(error, pipeline)
            if (version := pipeline.catalogue.taught.version) != told:
                told = version
                self._news.put(
                    (event("taught", bundle=pipeline.bundle.id, classes=len(pipeline.classes)), None)
                )
            del pipeline  # so that a retired one is freed

    def _tell_store_fault(self, error: Exception, pipeline: Pipeline) -> None:
        """The classes go on answering from memory. A deleted store is still open, and so can be saved."""
        store, cause = pipeline.store, str(error) if isinstance(error, MoteError | OSError) else repr(error)
        if store.fault or self._closed.is_set():
            return
        if store.database.is_gone:
            try:
                rescued = EngineCache().folder / f"rescued-{time.strftime('%Y%m%d-%H%M%S')}.copy"
                rescued.parent.mkdir(parents=True, exist_ok=True)
                store.database.copy_to(rescued)
                command = ["mote-edge", "restore", str(rescued), "--bundle", str(self._folder)]
                cause += f" A copy was saved: bring it back with `{shlex.join(command)}`."
            except (MoteError, OSError):
                cause += f" {WAY_BACK}"
        store.fault = cause
        self._news.put((event("store_damaged", cause=cause), None))

    def _update(self) -> None:
        bundle, serving = self._open(self._folder), self.pipeline
        if bundle.manifest == serving.bundle.manifest:
            return
        if serving.store.database.is_gone:  # the new bundle would start without the taught classes
            raise MoteError(f"it must wait until what was taught is back: {serving.store.fault}")
        self._change_to(bundle)

    def _change_to(self, bundle: Bundle) -> None:
        serving = self.pipeline
        successor = self._load(bundle, serving)
        happened = event(
            "model_updated",
            bundle=bundle.id,
            previous=serving.bundle.id,
            classes=len(successor.classes),
            backend=successor.backend,
            new_engine=successor.runner is not serving.runner,
        )
        if names := successor.to_teach_again:
            happened["teach_again"] = names
        self._hand_over(happened, successor)

    def _hand_over(self, happened: Event | None, successor: Pipeline) -> None:
        self._swapped.clear()
        self._news.put((happened, successor))
        while not (self._swapped.wait(LOOK_EVERY_S) or self._closed.is_set()):
            pass

    def _load(self, bundle: Bundle, serving: Pipeline | None) -> Pipeline:
        with keeping(bundle, self._kept) if self._watches else nullcontext(_unmapped(bundle)) as copy:
            pipeline = self._tested(copy, serving, self._folder)
        pipeline.bundle = replace(bundle, may_be_mapped=False)
        return pipeline

    def _tested(self, bundle: Bundle, serving: Pipeline | None, folder: Path) -> Pipeline:
        """Start a bundle with a folder's store. It shares the `serving` engine, if that is its own too."""
        setup, like = self._setup, None
        if serving and serving.bundle.precision == bundle.precision:
            setup = replace(setup, backend=serving.backend)  # a bad engine must not move us to the CPU
            like = serving if _passed_already(serving, bundle) else None
        if serving and not like and may_use_gpu(bundle, setup.backend):
            try_apart(bundle, setup.backend, self._closed)
        with ExitStack() as on_failure:
            pipeline = Pipeline(bundle, setup, like, folder)
            if not like:
                on_failure.callback(pipeline.close)
            _check_decisions(pipeline)
            on_failure.pop_all()
        return pipeline

    def _reject(self, error: Exception, serving: Pipeline) -> None:
        """Report a bundle once while it is not whole, and once more if it then fails."""
        manifest = None
        with suppress(OSError):
            manifest = manifest_bytes(self._folder)
        fault = (hash(manifest), isinstance(error, DamagedError))
        if fault != self._reported:
            self._reported = fault
            self._tell_rejected(error, serving)

    def _tell_rejected(self, error: Exception, serving: Pipeline) -> None:
        cause = str(error) if isinstance(error, MoteError | OSError) else repr(error)
        self._news.put((event("model_rejected", cause=cause, serving=serving.bundle.id), None))


def _unmapped(bundle: Bundle) -> Bundle:
    """A mapped file that `cp` writes over would end the process. Reading one into memory takes onnx."""
    return replace(bundle, may_be_mapped=not find_spec("onnx"))


def _retire(retired: Pipeline, staying: Pipeline) -> None:
    if retired.runner is not staying.runner:
        retired.close()
    retired.store.database.close()


def _passed_already(serving: Pipeline, bundle: Bundle) -> bool:
    """Tell whether the running engine is this bundle's too, and its self-test the same but for rounding."""
    if _engine_of(serving.bundle) != _engine_of(bundle):
        return False
    passed, asked = serving.probe_features, bundle.arrays(bundle.probe_files[1])
    return all(
        asked[name].shape == features.shape and np.allclose(asked[name], features, rtol=1e-3, atol=1e-3)
        for name, features in passed.items()
    )


def _engine_of(bundle: Bundle) -> object:
    size, probes = bundle.preprocessing.size, bundle.probe_files[0]
    others = [bundle.int8_function, *(bundle.for_pass(name).graph_id for name in bundle.passes)]
    return bundle.graph_id, bundle.input_name, bundle.output_names, size, probes, others


def _check_decisions(pipeline: Pipeline) -> None:
    """The self-test ends at the features. This takes the probes' on to their answers."""
    if not all(math.isfinite(answer.confidence) for answer in pipeline.decide(pipeline.probe_features)):
        raise MoteError("the bundle's scores are not numbers. Export it again.")


def _list(folder: Path) -> _Listing:
    """Describe a bundle's files, and those that rsync is still writing under longer names."""
    try:
        paths = [path for path in folder.iterdir() if MANIFEST in path.name or BUNDLE_FILE.search(path.name)]
        found = ((path.name, path.stat()) for path in paths)
        return sorted((name, each.st_ino, each.st_size, each.st_ctime_ns) for name, each in found)
    except OSError:
        return []


def _free_old_model() -> None:
    gc.collect()
    return_free_memory()
