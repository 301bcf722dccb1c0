"""Ending a shift, so that the totals start again. The record keeps the old ones."""

from collections.abc import Sequence

from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.totals import summed
from mote_edge.runtime.stream.views import View
from mote_edge.runtime.system.events import event
from mote_edge.runtime.system.types import Json


def reset_totals(shared: Shared, views: Sequence[View]) -> Json:
    """From any thread. Gives the totals that end, which an event also holds for each view."""
    ended = {view.name: shared.totals.reset(view.name) for view in views}
    for view in views:
        region = {"region": view.region} if view.region else {}
        shared.report(
            event("counts_reset", source=view.feed.name, **region, **ended[view.name]), None, view.name
        )
    return summed(ended)
