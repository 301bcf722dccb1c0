"""What has a label of its own: a source, or one of its named regions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.sources.region import Regions, Roi
from mote_edge.runtime.stream.sources.settings import SourceSettings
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

    @property
    def place(self) -> tuple[Feed, Roi | None]:
        """What it looks at, whatever that is called."""
        return self.feed, self.roi and replace(self.roi, name=None)

    def of(self, frame: Frame) -> Frame:
        return replace(frame, roi=self.roi.box(frame.picture)) if self.roi else frame


class NoSuchViewError(MoteError):
    """A request names a source or a region that the stream lacks."""


def view_names(sources: Sequence[SourceSettings]) -> list[list[str]]:
    """Name each source's views."""
    names = []
    for number, source in enumerate(sources, 1):
        if isinstance(source.roi, Regions):
            names.append([str(roi.name) for roi in source.roi.each])
        else:
            names.append([source.name or ("camera" if number == 1 else f"camera-{number}")])
    if sum(map(len, names)) > MOST_VIEWS:
        raise MoteError(f"one stream labels at most {MOST_VIEWS} regions. Start another for the rest.")
    for name, uses in Counter(name for each in names for name in each).items():
        if uses > 1:
            raise MoteError(f'two regions are named "{name}". Give each --roi and source a name of its own.')
    return names


def views_of(feeds: Sequence[Feed], earlier: Sequence[View] = ()) -> list[View]:
    """Each of the `earlier` ones that has not changed is used again."""
    same, views = {(view.feed, view.name, view.roi): view for view in earlier}, []
    for feed, names in zip(feeds, view_names([feed.settings for feed in feeds]), strict=True):
        rois = feed.settings.roi.each if isinstance(feed.settings.roi, Regions) else (None,)
        for name, roi in zip(names, rois, strict=True):
            views.append(same.get((feed, name, roi)) or View(feed, name, roi))
    return views


def predecessors(views: Sequence[View], earlier: Sequence[View]) -> dict[View, View]:
    """Find the earlier view that each goes on from: the one of its name, or else the one that was renamed."""
    left = {view.name: view for view in earlier}
    found = {view: left.pop(view.name) for view in views if view.name in left}
    renamed = {view.place: view for view in left.values()}
    for view in views:
        if view not in found and view.place in renamed:
            found[view] = renamed.pop(view.place)
    return found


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
