"""Ending a shift, so that the totals start again. The record keeps the old ones."""

import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from datetime import time as time_of_day

from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.totals import summed
from mote_edge.runtime.stream.views import View
from mote_edge.runtime.system.events import event
from mote_edge.runtime.system.types import Json

_LOOK_EVERY_S = 0.2


def reset_totals(shared: Shared, views: Sequence[View], at: float | None = None) -> Json:
    """From any thread. Gives the totals that end, which an event also holds for each view."""
    ended = {view.name: shared.totals.reset(view.name, at) for view in views}
    for view in views:
        shared.verdicts.reset(view.name)
        region = {"region": view.region} if view.region else {}
        shared.report(
            event("counts_reset", source=view.feed.name, **region, **ended[view.name]), None, view.name
        )
    return summed(ended)


class ShiftClock:
    """Ends the shifts at some local times of each day. An end that passed while it was off counts too."""

    def __init__(self, shared: Shared, times: Sequence[time_of_day]) -> None:
        self._shared, self._times, self._looks_at = shared, times, 0.0
        # A time that has just been set must not end the present shift for having passed earlier today.
        listed, kept = sorted(map(str, times)), shared.record.kept.get("shift ends")
        self._since = kept["since"] if kept and kept["times"] == listed else time.time()
        shared.record.keep("shift ends", {"times": listed, "since": self._since} if times else None)

    def poll(self) -> None:
        if not self._times or time.monotonic() < self._looks_at:
            return
        self._looks_at, now, shifts = (
            time.monotonic() + _LOOK_EVERY_S,
            time.time(),
            self._shared.totals.shifts,
        )
        days = date.today() - timedelta(1), date.today()
        ends = (datetime.combine(day, each).timestamp() for day in days for each in self._times)
        last = max((end for end in ends if self._since < end <= now), default=0)
        if due := [view for view in self._shared.views if shifts[view.name].start < last]:
            reset_totals(self._shared, due, last)
