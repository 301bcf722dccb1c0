"""What the loop shares with the outputs that answer others, on threads of their own."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from mote_edge.runtime.classes.catalogue import KnownClass, Task, columns_by_name
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.label.decider import Candidate
from mote_edge.runtime.stream.board import Board
from mote_edge.runtime.stream.health.problems import Problems
from mote_edge.runtime.stream.model import SharedModel
from mote_edge.runtime.stream.output import SentPicture
from mote_edge.runtime.stream.record.record import Record
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.totals import Totals
from mote_edge.runtime.stream.triggers import Triggers, TriggerSettings
from mote_edge.runtime.stream.verdicts import Verdicts
from mote_edge.runtime.stream.views import View, views_of
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture

_NO_CLASSES = "it has no classes, so every answer is unknown. Teach it some."


class Reported(NamedTuple):
    """An event from another thread, with what the record keeps beside it."""

    event: Event
    picture: Picture | None = None
    camera: str = ""
    top: Sequence[Candidate] = ()


class _Boards(dict[View, Board]):
    def __missing__(self, view: View) -> Board:
        """Another thread may still ask about a view that has just been removed."""
        return Board(view)


class Shared:
    def __init__(self, feeds: Sequence[Feed], triggers: TriggerSettings | None = None) -> None:
        self.views = views_of(feeds)
        self.boards = _Boards({view: Board(view) for view in self.views})
        self.model = SharedModel()
        self.record = Record(is_sure=self.model.is_sure)
        """One in memory, unless another is put here before the first output opens."""
        self.triggers = Triggers(self.views, self.model, triggers or TriggerSettings(), self.report)
        self.reported: deque[Reported] = deque(maxlen=1000)
        self.sent: deque[SentPicture] = deque(maxlen=16)
        """Any thread appends, and the loop gives each to every output's `write_sent`."""
        self.verdicts = Verdicts()
        self.problems = Problems(self.report)
        self.accepted: deque[str] = deque(maxlen=100)
        """Any thread appends a source's name, and the loop takes its present picture for the normal one."""
        self._classes: Sequence[tuple[KnownClass, Task]] = ()

    @property
    def totals(self) -> Totals:
        return self.record.totals

    def change_views(self, feeds: Sequence[Feed]) -> None:
        """For the loop's thread. `views` and `boards` are replaced whole, so readers need no lock."""
        views = views_of(feeds, self.views)
        self.boards = _Boards({view: self.boards[view] for view in views})
        self.views = self.triggers.views = views

    def follow(self, pipeline: Pipeline) -> None:
        """Note the device's problems, its classes' names, and whether it keeps pictures."""
        self.problems.note("store_damaged", pipeline.store.fault)
        self.problems.note("no_classes", None if pipeline.classes else _NO_CLASSES)
        self.record.allow_pictures(pipeline.catalogue.taught.keeps_pictures)
        if (classes := pipeline.classes) is not self._classes:
            known = [each for each, _ in classes]
            by_id = {each.id: each for each in known}
            names = {name: known[column].name for name, column in columns_by_name(known).items()}
            undone = (old for old, _ in self._classes if old.id in by_id and old.name not in names)
            names |= {
                old.name: by_id[old.id].name for old in undone if by_id[old.id].name in old.former_names
            }
            self.record.rename(names, [each.name for each in known])
            self._classes = classes

    def report(
        self, happened: Event, picture: Picture | None = None, camera: str = "", top: Sequence[Candidate] = ()
    ) -> None:
        """From any thread: the loop numbers the event, and gives it to every output."""
        self.reported.append(Reported(happened, picture, camera, top))
