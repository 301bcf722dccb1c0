"""The loop that labels sources."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from datetime import time as time_of_day
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from mote_edge.runtime.data.resizing import Whole
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.inspect.inspection import Inspection, inspection_field
from mote_edge.runtime.heads.label.decider import Candidate, Prediction
from mote_edge.runtime.stream.checking import SteadyVerdict, ThingChecker, view_box
from mote_edge.runtime.stream.health.cameras import Cameras
from mote_edge.runtime.stream.model import NotReadyError, Serving, Unchanging
from mote_edge.runtime.stream.output import (
    Labelled,
    Output,
    RegionAnswer,
    StreamEndedError,
    answer_fields,
)
from mote_edge.runtime.stream.resetting import ShiftClock
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.shortcuts import ViewShortcuts
from mote_edge.runtime.stream.smoothing import Smoother
from mote_edge.runtime.stream.sources.feeds import Feed, Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.stillness import StillGate
from mote_edge.runtime.stream.triggers import Trigger
from mote_edge.runtime.stream.views import View, predecessors
from mote_edge.runtime.system.events import Event, event
from mote_edge.runtime.system.types import Picture

if TYPE_CHECKING:  # a stream that only labels does not load them
    from mote_edge.runtime.stream.counting import Counting, ItemCounter
    from mote_edge.runtime.stream.tracking.items import Item

__all__ = ["Stream", "StreamSettings", "Unchanging"]

_TICK_S = 0.1


@dataclass(frozen=True)
class StreamSettings:
    steady: float = 0.3
    """Seconds that a new answer must hold."""
    still_levels: float | None = None
    """A picture that changed by no more than this keeps its answer. None runs the engine on every frame."""
    max_frames: int | None = None
    trigger_only: bool = False
    """Label only the frames that a trigger asks for. Each answer is then steady at once, and is counted."""
    counting: Counting | None = None
    """Find objects, and count those rather than steady answers."""
    counting_in: Mapping[str, Counting] = field(default_factory=dict)
    """In its place, for the views that have a line of their own."""
    shift_ends: Sequence[time_of_day] = ()


class _ViewState:
    """What is remembered of one view's frames."""

    def __init__(self, settings: StreamSettings) -> None:
        self.smoother = Smoother(0 if settings.trigger_only else settings.steady)
        self.gate = None if settings.still_levels is None else StillGate(settings.still_levels)
        self.last: Prediction | None = None
        self.shortcuts = ViewShortcuts(self.smoother)
        self.steady_from = self.clock = 0.0
        self.inspection: Inspection | None = None
        self.verdict = SteadyVerdict(settings.steady)


class _Job(NamedTuple):
    view: View
    frame: Frame
    picture: Picture
    asked: bool


class Stream:
    """With no source it runs until it is stopped, for the outputs that bring their own pictures."""

    def __init__(
        self,
        feeds: Feeds,
        serving: Serving,
        outputs: Iterable[Output],
        settings: StreamSettings,
        shared: Shared | None = None,
    ) -> None:
        self.frames = 0
        self._feeds, self._serving, self._outputs, self._settings = feeds, serving, outputs, settings
        self._shared = shared or Shared(feeds.all)
        self._states: dict[View, _ViewState] = {}
        self._cameras = Cameras(self._shared.problems, self._shared.record, self._shared.accepted)
        self._failing: set[Output] = set()
        self._counters: dict[View, ItemCounter] = {}
        self._items: dict[View, list[Item]] = {}
        """Those that count in the frame being labelled."""
        self._last: dict[View, Labelled] = {}
        self._checkers: dict[View, ThingChecker] = {}
        self._jobs: SimpleQueue[tuple[Callable[[], object], Future[None]]] = SimpleQueue()
        self._stopped: Future[None] = Future()
        self._arrange(settings, {})

    def between_frames(self, job: Callable[[], object]) -> None:
        """From another thread: have the loop do something quick, and wait until it has."""
        self._jobs.put((job, done := Future[None]()))
        wait([done, self._stopped], return_when=FIRST_COMPLETED)
        if not done.done():
            raise NotReadyError("the stream has stopped.")

    def change(self, feeds: list[Feed], sources: Sequence[SourceSettings], settings: StreamSettings) -> None:
        """Go on with other sources and settings, `between_frames`. A view that stays notices nothing."""
        shared, earlier = self._shared, self._shared.views
        names = {name for view in earlier for name in (view.name, view.feed.name)}
        rois = {view: view.roi or view.feed.settings.roi for view in earlier}
        self._cameras.save()
        self._feeds.change(feeds, sources)
        self._cameras.keep_only(feeds)
        shared.change_views(feeds)
        same_job = bool(settings.counting) == bool(self._settings.counting)
        before = predecessors(shared.views, earlier) if same_job else {}
        for view in earlier:
            if view not in before.values():
                shared.totals.end(view.name)
        for view, old in before.items():
            if view.name != old.name:
                shared.totals.move(old.name, view.name)
            if view.place != old.place or (not view.roi and view.feed.settings.roi != rois[old]):
                self._counters.pop(old, None)  # its tracks lie elsewhere now
        names -= {name for view in shared.views for name in (view.name, view.feed.name)}
        for each in shared.problems.present:
            if each["source"] in names:
                shared.problems.note(each["problem"], None, each["source"])
        self._arrange(settings, before)
        for output in self._outputs:
            output.follow_views()

    def _arrange(self, settings: StreamSettings, before: Mapping[View, View]) -> None:
        """Give each view its state: that of the view `before` it, as far as the settings allow."""
        views, old = self._shared.views, self._settings
        if any(getattr(settings, e) != getattr(old, e) for e in ("steady", "still_levels", "trigger_only")):
            before = {}
        self._settings, self._shifts = settings, ShiftClock(self._shared, settings.shift_ends)
        self._views = {feed.name: [view for view in views if view.feed is feed] for feed in self._feeds.all}
        self._states = {e: self._states[before[e]] if e in before else _ViewState(settings) for e in views}
        counters, self._counters = self._counters, {}
        checkers, self._checkers = self._checkers, {}
        if settings.counting:
            from mote_edge.runtime.stream.counting import ItemCounter

            for view in views:
                counting = settings.counting_in.get(view.name, settings.counting)
                counter = counters.get(before[view]) if view in before else None
                if counter is None or counter.counting != counting:
                    counter = ItemCounter(counting, following=not settings.trigger_only)
                elif before[view] in checkers:  # its verdicts are by the counter's tracks
                    self._checkers[view] = checkers[before[view]]
                self._counters[view] = counter
        self._last = {view: last for view, last in self._last.items() if view in self._counters}
        for view in views:
            self._shared.totals.begin(view.name, finds=bool(settings.counting))

    def run(self) -> None:
        """Label frames until the sources end, there have been enough, or an output asks for the end."""
        self._shared.model.serving = self._serving
        try:
            while not self._feeds.ended and self.frames != self._settings.max_frames:
                self._step()
            self._finish([view for view in self._last if not view.feed.source.live])
        except StreamEndedError:
            return
        finally:
            self._stopped.set_result(None)
            self._cameras.save()
            self._shared.triggers.close()
            self._shared.model.release()

    def _step(self) -> None:
        shared, most = self._shared, self._settings.max_frames
        while not self._jobs.empty():
            job, done = self._jobs.get()
            job()
            done.set_result(None)
        self._shifts.poll()
        ended = [view for view in self._last if view.feed.ended]  # asked first: its last frame may wait
        events, frames = self._feeds.take(_TICK_S)
        with shared.model.turn() as serving:
            news = serving.poll()
            shared.follow(serving.pipeline)
        for happened in (*events, *(each for each in news if each["event"] != "store_damaged")):  # a problem
            self._announce(self._lose(happened) if happened["event"] == "source_lost" else happened)
        self._label(frames[: most and most - self.frames])
        for feed, frame in frames:
            self._cameras.see(feed, frame)
        self._finish([view for view in ended if all(feed is not view.feed for feed, _ in frames)])
        for _ in range(len(shared.reported)):
            self._announce(*shared.reported.popleft())
        for _ in range(len(shared.sent)):
            sent = shared.sent.popleft()
            for output in self._outputs:
                output.write_sent(sent)
        self._check_outputs()
        shared.record.tidy()

    def _lose(self, lost: Event) -> Event:
        ended = []
        for view in self._views[lost["source"]]:
            state, self._states[view] = self._states[view], _ViewState(self._settings)
            self._shared.boards[view].lose(lost)
            if steady := state.smoother.steady:
                answer = {"region": view.region, "label": steady.label, "state": steady.state}
                ended.append({**answer, "lasted": state.clock - state.steady_from})
        return {**lost, "ended": ended}

    def _label(self, frames: Sequence[tuple[Feed, Frame]]) -> None:
        jobs, triggers = self._plan(frames)
        if not jobs:
            return
        start = time.perf_counter()
        bundle, moved = self._find(jobs) if self._counters else self._infer(jobs)
        seconds = time.perf_counter() - start
        answers = {job.view: last for job in jobs if (last := self._states[job.view].last)}
        done = {}
        for job in jobs:
            regions = tuple(
                RegionAnswer(
                    each.view.name,
                    each.frame.roi,
                    answers[each.view],
                    self._objects(each.view),
                    self._states[each.view].inspection,
                )
                for each in jobs
                if each.view.feed is job.view.feed and each.view.region and each.frame.roi
            )
            labelled = self._write(job, answers[job.view], bundle, seconds, job.view not in moved, regions)
            done[job.view] = labelled, job.picture
        uncounted = set(done) if self._settings.trigger_only and not self._counters else set()
        for trigger in filter(self._shared.triggers.claim, triggers):
            self._reply(trigger, done, uncounted)

    def _plan(self, frames: Sequence[tuple[Feed, Frame]]) -> tuple[list[_Job], list[Trigger]]:
        """Choose the views to label, and the triggers that they answer."""
        jobs, triggers = [], []
        for feed, frame in frames:
            waiting = self._shared.triggers.started(feed)
            due = [trigger for trigger in waiting if trigger.is_answered_by(frame)]
            # A frame that is too old for a trigger would only keep it waiting, but tracks need every frame.
            too_old = waiting and not due and frame.fps is None and not self._counters
            rests = self._settings.trigger_only or too_old
            triggers += due
            for view in self._views[feed.name]:
                asked, placed = any(view in trigger.views for trigger in due), view.of(frame)
                if asked or not rests:
                    jobs.append(_Job(view, placed, placed.region, asked))
                else:
                    self._shared.boards[view].see(placed)
        return jobs, triggers

    def _infer(self, jobs: Sequence[_Job]) -> tuple[str, set[View]]:
        """Run one batch. Gives the bundle's id, and the views that the engine saw."""
        with self._shared.model.turn() as serving:
            pipeline = serving.pipeline
            bundle, version, seen = pipeline.bundle.id, pipeline.version, []
            for job in jobs:
                state, clock = self._states[job.view], job.frame.clock
                shortcuts = state.shortcuts.at(clock, version, asked=job.asked)
                wanted = f"{version} {self._expected(job.view)}"
                still = state.gate and state.gate.is_still(pipeline.resize([job.picture])[0], clock, wanted)
                if not still or job.asked or shortcuts.needs_confirming:
                    seen.append(job)
            states = [self._states[job.view] for job in seen]
            pictures = [job.picture for job in seen]
            answers = pipeline.stages.answers(pictures, [state.shortcuts for state in states]) if seen else []
            for job, state, answer in zip(seen, states, answers, strict=True):
                state.last = self._shared.model.held_to_threshold(answer.prediction)
                state.shortcuts.note(answer)
                state.inspection = None  # the page may have changed the job
                if pipeline.setup.inspect:
                    checked = pipeline.inspector().check(job.picture, state.last, self._expected(job.view))
                    state.inspection = checked.at(view_box(job.frame))
        return bundle, {job.view for job in seen}

    def _find(self, jobs: Sequence[_Job]) -> tuple[str, set[View]]:
        """As `_infer`, with the graphs for objects in place of the main one."""
        moved = set()
        with self._shared.model.turn() as serving:
            pipeline = serving.pipeline
            for view, frame, picture, asked in jobs:
                state, counter = self._states[view], self._counters[view]
                if state.gate:
                    pixels = pipeline.resize([picture.view(Whole)])[0]
                    still = state.gate.is_still(
                        pixels, 0, pipeline.version
                    )  # a stopped belt never goes stale
                    if counter.rests(frame, still=still) and state.last and not asked:
                        continue
                self._items[view] = counter.see(pipeline.finding(), frame)
                state.last, state.inspection = counter.objects.prediction(), None
                if pipeline.setup.inspect:
                    checker, expected = self._checkers.setdefault(view, ThingChecker()), self._expected(view)
                    counter.objects = checker.see(
                        pipeline.inspector(), frame, counter.objects, expected, asked=asked
                    )
                    state.inspection = counter.objects.inspection(view_box(frame))
                moved.add(view)
            return pipeline.bundle.id, moved

    def _expected(self, view: View) -> str | None:
        return self._shared.verdicts.expected_name(view.name, self._shared.model)

    def _objects(self, view: View) -> Objects | None:
        return self._counters[view].objects if self._counters else None

    def _count(self, view: View, items: Sequence[Item], labelled: Labelled) -> None:
        for item in items:
            shift = self._shared.totals.add(view.name, item.label, item.direction)
            checker = self._checkers.get(view)
            inspection, shown = checker.of(item, labelled.frame) if checker else (None, item.picture)
            picture = None if shown is None else shown.view(Whole)
            fields = self._counters[view].fields(item) | inspection_field(inspection)
            self._announce(event("item", **labelled.origin(), **fields), picture, view.name, item.top, shift)

    def _finish(self, views: Sequence[View]) -> None:
        for view in views:
            self._count(view, self._counters[view].finish(), self._last.pop(view))

    def _write(
        self,
        job: _Job,
        answer: Prediction,
        bundle: str,
        seconds: float,
        still: bool,
        regions: tuple[RegionAnswer, ...],
    ) -> Labelled:
        view, frame, state = job.view, job.frame, self._states[job.view]
        before, state.clock = state.smoother.steady, frame.clock
        changed = state.smoother.update(answer, frame.clock)
        steady, counting = state.smoother.steady, self._counters[view].counting if self._counters else None
        labelled = Labelled(
            view.feed.name,
            frame,
            bundle,
            answer,
            steady,
            seconds,
            still,
            view.region,
            regions,
            self._objects(view),
            counting.line if counting else None,
            way=counting.way if counting else None,
            inspection=state.inspection,
        )
        self.frames += labelled.first
        shift = 0
        if counting:
            self._last[view] = labelled
        elif steady and steady.label is not None and changed and not self._settings.trigger_only:
            shift = self._shared.totals.add(view.name, steady.label)
        self._shared.boards[view].write(labelled)
        for output in self._outputs:
            output.write(labelled)
        self._count(view, self._items.pop(view, ()), labelled)
        if counting and (cause := self._counters[view].too_slow(frame)):
            self._announce(event("too_slow", **labelled.origin(), cause=cause), None, view.name)
        if steady and changed:
            ended = {
                "previous": before and {"label": before.label, "state": before.state},
                "lasted": before and frame.clock - state.steady_from,
            }
            state.steady_from = frame.clock
            happened = event("label_changed", **labelled.origin(), **answer_fields(steady), **ended)
            self._announce(happened, job.picture, view.name, steady.top, shift)
        by_frames = not (counting or self._settings.trigger_only)
        if by_frames and state.inspection is not None and state.verdict.is_new_part(state.inspection, frame):
            fields = answer_fields(answer) | inspection_field(state.inspection)
            self._announce(
                event("inspected", **labelled.origin(), **fields), job.picture, view.name, answer.top
            )
        return labelled

    def _reply(
        self, trigger: Trigger, done: Mapping[View, tuple[Labelled, Picture]], uncounted: set[View]
    ) -> None:
        """A view that is `uncounted` counts now, and only once, however many triggers share its frame."""
        shared, answers = self._shared, []
        for view in trigger.views:
            labelled, picture = done[view]
            answer = labelled.prediction
            shift = shared.totals.add(view.name, answer.label) if view in uncounted and answer.label else 0
            happened = event(
                "trigger_answered", request=trigger.request, **labelled.origin(), **labelled.answer()
            )
            answers.append(
                self._note(happened, picture, view.name, answer.top, shift, counts=view in uncounted)
            )
            uncounted.discard(view)
        labelled = done[trigger.views[0]][0]
        first = answer_fields(labelled.prediction) | inspection_field(labelled.inspection)
        trigger.reply.set_result(
            {"request": trigger.request, "id": answers[0]["id"], **first, "answers": answers}
        )
        for each in answers:
            self._tell(each)

    def _announce(
        self,
        happened: Event,
        picture: Picture | None = None,
        camera: str = "",
        top: Sequence[Candidate] = (),
        shift: int = 0,
    ) -> None:
        self._tell(self._note(happened, picture, camera, top, shift))

    def _note(
        self,
        happened: Event,
        picture: Picture | None,
        camera: str,
        top: Sequence[Candidate],
        shift: int,
        *,
        counts: bool = True,
    ) -> Event:
        """Put an event on record. If it has a verdict and `counts`, it is a part of the yield."""
        part = counts and bool(happened.get("inspection"))
        numbered = self._shared.record.add(happened, picture, camera, top, shift, part=part)
        if part:
            self._shared.verdicts.add(camera, numbered)
        return numbered

    def _tell(self, numbered: Event) -> None:
        for output in self._outputs:
            output.announce(numbered)

    def _check_outputs(self) -> None:
        for output in self._failing.difference(self._outputs):  # it has been turned off
            self._failing.remove(output)
            self._announce(event("output_restored", output=output.name))
        for output in self._outputs:
            fault = output.poll()
            if fault and output not in self._failing:
                self._failing.add(output)
                self._announce(event("output_failed", output=output.name, cause=fault))
            elif not fault and output in self._failing:
                self._failing.remove(output)
                self._announce(event("output_restored", output=output.name))
