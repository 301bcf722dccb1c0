"""What has a label of its own: a source, or one of its named regions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.sources.region import Regions, Roi
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.system.errors import MoteError

MOST_VIEWS = 64


@dataclass(frozen=True, eq=False)
class View:
    feed: Feed
    name: str
    """Its region's name or its source's, or else `camera`, `camera-2`, ... It fits in a topic."""
    roi: Roi | None = None
    """Only if it is a named region."""

    @property
    def region(self) -> str | None:
        return self.roi.name if self.roi else None

    def of(self, frame: Frame) -> Frame:
        return replace(frame, roi=self.roi.box(frame.picture)) if self.roi else frame


class NoSuchViewError(MoteError):
    """A request names a source or a region that the stream lacks."""


def views_of(feeds: Sequence[Feed]) -> list[View]:
    views = []
    for number, feed in enumerate(feeds, 1):
        if isinstance(regions := feed.settings.roi, Regions):
            views += [View(feed, str(roi.name), roi) for roi in regions.each]
        else:
            default = "camera" if number == 1 else f"camera-{number}"
            views.append(View(feed, feed.settings.name or default))
    if len(views) > MOST_VIEWS:
        raise MoteError(f"one stream labels at most {MOST_VIEWS} regions. Start another for the rest.")
    for name, uses in Counter(view.name for view in views).items():
        if uses > 1:
            raise MoteError(f'two regions are named "{name}". Give each --roi and source a name of its own.')
    return views


def choose(views: Sequence[View], source: str | None, region: str | None) -> list[View]:
    """Give the view of that name, or all those of the source, which is by default the first."""
    if not views:
        raise NoSuchViewError(
            "there is no camera here. Post a picture to /classify, or run `mote-edge stream`."
        )
    if source is None and region is None:
        source = views[0].feed.name
    found = [view for view in views if source in (None, view.feed.name)]
    if not found:
        raise NoSuchViewError("no such source")
    if not (found := [view for view in found if region in (None, view.name)]):
        raise NoSuchViewError("no such region")
    return found
