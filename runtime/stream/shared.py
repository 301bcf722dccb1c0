"""What the loop shares with the outputs that answer others, on threads of their own."""

from collections import deque
from collections.abc import Sequence

from mote_edge.runtime.classes.catalogue import KnownClass, Task, columns_by_name
from mote_edge.runtime.stream.board import Board
from mote_edge.runtime.stream.history import History
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.output import SentPicture
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.totals import Totals
from mote_edge.runtime.stream.triggers import Triggers, TriggerSettings
from mote_edge.runtime.stream.views import views_of
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture


class Shared:
    def __init__(self, feeds: Sequence[Feed], triggers: TriggerSettings | None = None) -> None:
        self.views = views_of(feeds)
        self.boards = {view: Board(view) for view in self.views}
        self.model = SharedModel()
        self.totals = Totals()
        self.history = History()
        self.triggers = Triggers(self.views, self.model, triggers or TriggerSettings(), self.report)
        self.reported: deque[tuple[Event, Picture | None]] = deque(maxlen=1000)
        self.sent: deque[SentPicture] = deque(maxlen=16)
        """Any thread appends, and the loop gives each to every output's `write_sent`."""
        self._classes: Sequence[tuple[KnownClass, Task]] = ()

    def follow_names(self, classes: Sequence[tuple[KnownClass, Task]]) -> None:
        """Keep the totals of a class in one row when it is renamed, or when a renaming is undone."""
        if classes is not self._classes:
            known = [each for each, _ in classes]
            by_id = {each.id: each for each in known}
            names = {name: known[column].name for name, column in columns_by_name(known).items()}
            undone = (old for old, _ in self._classes if old.id in by_id and old.name not in names)
            names |= {
                old.name: by_id[old.id].name for old in undone if by_id[old.id].name in old.former_names
            }
            self.totals.rename({old: new for old, new in names.items() if old != new})
            self._classes = classes

    def report(self, happened: Event, picture: Picture | None = None) -> None:
        """From any thread: the loop numbers the event, and gives it to every output."""
        self.reported.append((happened, picture))
