"""A stream with all that it needs, from its start to its end, and changing its settings as it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.outputs import Outputs, OutputSettings, open_outputs
from mote_edge.runtime.device.pipeline import Setup
from mote_edge.runtime.device.watching import Watcher
from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.record.database import DEFAULT_STATE
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feed, Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.triggers import TriggerSettings
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import event

if TYPE_CHECKING:
    from mote_edge.runtime.web.settings import Site


@dataclass(frozen=True)
class Plan:
    """All that the flags and the settings file ask for."""

    sources: Sequence[SourceSettings]
    stream: StreamSettings
    triggers: TriggerSettings
    setup: Setup
    outputs: OutputSettings
    record: bool | None = None
    """None keeps the record on the disk for cameras, and for a stream with no source."""
    watch: bool = False
    trust: Sequence[Path] = ()
    preset: str | None = None
    backbone: str | None = None
    """With `preset`, of a bundle that has to be made."""
    patient: bool = False
    """Whether the page may change the cameras, so that none of their faults may end the stream."""


@dataclass
class Service:
    plan: Plan
    feeds: Feeds
    shared: Shared
    outputs: Outputs
    watcher: Watcher
    stream: Stream

    def change(self, plan: Plan, save: Callable[[], object]) -> None:
        """Go on by another plan, from another thread. If that or `save` fails, it goes on as it was."""
        names = [[(each.address, each.name) for each in one.sources] for one in (plan, self.plan)]
        if plan.outputs.video and names[0] != names[1]:
            raise MoteError("--video is filming these cameras. Start without it, to add, remove or name one.")
        with ExitStack() as on_failure, self.feeds.opening(plan.sources) as feeds:
            _check_triggers(plan, feeds)
            self._check_regions(plan, feeds)
            if plan.setup != self.plan.setup:
                self._choose(plan.setup)
                on_failure.callback(self._choose, self.plan.setup)
            on_failure.callback(self.outputs.relink, self.plan.outputs, self.stream.between_frames)
            self.outputs.relink(plan.outputs, self.stream.between_frames)
            save()
            on_failure.pop_all()
        self.plan, self.shared.triggers.settings = plan, plan.triggers
        self.stream.between_frames(lambda: self.stream.change(feeds, plan.sources, plan.stream))

    def announce_settings(self, keys: Sequence[str]) -> None:
        self.shared.report(event("settings_changed", settings=keys))

    def _choose(self, setup: Setup) -> None:
        """A class that a flag lists may have been forgotten since the start."""
        self.watcher.choose(replace(setup, choices=replace(setup.choices, strict=False)))

    def _check_regions(self, plan: Plan, feeds: Sequence[Feed]) -> None:
        frames = {view.feed: board.shown for view, board in self.shared.boards.items()}
        for feed, source in zip(feeds, plan.sources, strict=True):
            if source.roi and (frame := frames.get(feed)):
                source.roi.box(frame.picture)


@contextmanager
def open_service(plan: Plan, site: Site | None = None) -> Iterator[Service]:
    """Open the sources, the outputs and the model. Then `stream.run()` labels frames."""
    with closing(Feeds(plan.sources, patient=plan.patient)) as feeds:
        _check_triggers(plan, feeds.all)
        record = (feeds.live or not feeds.all) if plan.record is None else plan.record
        wanted = replace(plan.outputs, record=record)
        if record and plan.stream.counting:  # totals that a restart would lose are worse than an error
            wanted = replace(wanted, state=wanted.state or DEFAULT_STATE)
        shared = Shared(feeds.all, plan.triggers)
        if wanted.teach and not plan.trust:  # which would refuse a bundle that was made here
            from mote_edge.first_bundle import ensure_bundle

            ensure_bundle(wanted.bundle, plan.preset, plan.backbone)
        with ExitStack() as last, open_outputs(wanted, feeds, shared, site) as outputs:
            # Last, as an engine can take minutes.
            watcher = Watcher(
                wanted.bundle, plan.setup, watch=plan.watch, trust=plan.trust, follow_store=True
            )
            last.callback(watcher.close)
            stream = Stream(feeds, watcher, outputs, plan.stream, shared)
            yield Service(plan, feeds, shared, outputs, watcher, stream)


def _check_triggers(plan: Plan, feeds: Sequence[Feed]) -> None:
    if plan.stream.trigger_only and not all(feed.source.live for feed in feeds):
        raise MoteError("--trigger-only is for cameras: a file would be over before anyone asked.")
