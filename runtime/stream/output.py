"""What every output is given."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.inspect.inspection import Inspection, inspection_field
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.stream.sources.region import Box
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.types import Picture


class StreamEndedError(Exception):
    """Whoever watched an output has closed it, which is a way to stop a stream."""


class RegionAnswer(NamedTuple):
    name: str
    box: Box
    prediction: Prediction
    objects: Objects | None = None
    inspection: Inspection | None = None


@dataclass(frozen=True)
class Labelled:
    """A frame's answer, or that of one of its named regions."""

    source: str
    frame: Frame
    bundle: str
    prediction: Prediction
    steady: Prediction | None
    seconds: float
    """From the decoded frames of its batch to their labels."""
    still: bool = False
    """Whether the picture had not changed, so that the prediction is an earlier frame's."""
    region: str | None = None
    regions: tuple[RegionAnswer, ...] = ()
    """All the named regions that were labelled in this frame."""
    objects: Objects | None = None
    """With --find, the things in its view."""
    line: tuple[float, ...] | None = None
    """Where things are counted, in shares of the view."""
    way: str | None = None
    """The line's direction, if it has one."""
    inspection: Inspection | None = None
    """With --inspect, its part's verdict, or that of its worst thing."""

    @property
    def first(self) -> bool:
        """True once for each frame."""
        return not self.regions or self.regions[0].name == self.region

    def origin(self) -> dict[str, Any]:
        frame = self.frame
        file = {"file": str(frame.file)} if frame.file else {}
        return {
            "frame": frame.index,
            "source": self.source,
            "time": frame.time,
            "bundle": self.bundle,
            **file,
            **({"region": self.region} if self.region else {}),
            **({"position": frame.clock} if frame.fps and not frame.file else {}),
        }

    def record(self) -> dict[str, Any]:
        return {**self.origin(), **self.answer(), **({"still": True} if self.still else {})}

    def answer(self) -> dict[str, Any]:
        return asdict(self.prediction) | _findings(self.objects, self.inspection)


@dataclass(frozen=True)
class SentPicture:
    """A labelled picture that is no camera's frame: an upload, or Frigate's snapshot."""

    source: str
    time: float
    picture: Picture
    bundle: str
    prediction: Prediction
    objects: Objects | None = None
    inspection: Inspection | None = None

    def findings(self) -> dict[str, Any]:
        """Give the fields that its record has beside the prediction's."""
        return _findings(self.objects, self.inspection)


def _findings(objects: Objects | None, inspection: Inspection | None) -> dict[str, Any]:
    things = {} if objects is None else {"objects": [each.as_json() for each in objects]}
    return things | inspection_field(inspection)


def answer_fields(prediction: Prediction) -> dict[str, Any]:
    return {name: getattr(prediction, name) for name in ("label", "state", "class_id", "confidence", "task")}


def as_utf_8(name: str) -> str:
    """A file's name need not be UTF-8, and a window's title or a metric's label must."""
    return name.encode(errors="backslashreplace").decode()


class Output:
    """Its methods are called on the thread that labels frames, so none may keep a live source waiting."""

    name: str

    def write(self, labelled: Labelled) -> None:
        """Take a frame's answer."""

    def write_sent(self, sent: SentPicture) -> None:
        """Take a picture that another program sent, or that was fetched from one."""

    def announce(self, happened: Event) -> None:
        """Take an event."""

    def follow_views(self) -> None:
        """Take note that sources or regions have been added, removed or renamed."""

    def poll(self) -> str | None:
        """Say what is wrong, if anything. Called between frames, and while there are none."""
        return None

    def close(self) -> None:
        """Finish, within seconds."""


class Link(Output, ABC):
    """An output to another program, which the page shows and can test."""

    @abstractmethod
    def state(self) -> tuple[bool, str]:
        """Say whether it works, and how it is, in words. From any thread."""

    @abstractmethod
    def test(self) -> str:
        """Try it now, and say what happened, or raise `MoteError`. It may wait for the network."""
