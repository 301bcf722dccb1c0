"""Labels and warnings for a person at a terminal."""

import logging
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Sequence

from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.heads.inspect.inspection import Inspection
from mote_edge.runtime.heads.label.decider import Prediction
from mote_edge.runtime.integrations.lines import ROOM, LineFile
from mote_edge.runtime.stream.output import Labelled, Output, RegionAnswer
from mote_edge.runtime.stream.rate import Rate
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.system.events import Event, describe_event, describe_verdict
from mote_edge.runtime.system.terminal import printable

log = logging.getLogger(__name__)


def describe(prediction: Prediction | Found) -> str:
    """The confidence of an unknown picture is its nearest class's, and would read as that of "unknown"."""
    answer = prediction.label or prediction.state
    return answer if prediction.state == "unknown" else f"{answer}  {prediction.confidence:.0%}"


def describe_inspection(inspection: Inspection | None) -> str:
    """Give a verdict, to follow a label."""
    fields = None if inspection is None else inspection.as_json()
    return f"  {describe_verdict(fields)}" if fields else ""


def describe_objects(objects: Sequence[Found]) -> str:
    """Give "2 apple, 1 unknown" and the like."""
    counts = Counter(each.label or each.state for each in objects)
    return ", ".join(f"{counts[name]} {name}" for name in sorted(counts)) or "nothing"


def describe_answer(answer: Labelled | RegionAnswer) -> str:
    words = describe(answer.prediction) if answer.objects is None else describe_objects(answer.objects)
    return words + describe_inspection(answer.inspection)


def _describe_event(happened: Event) -> str:
    region, direction = happened.get("region"), happened.get("direction")
    text = describe_event({**happened, "source": f"{happened['source']}: {region}"} if region else happened)
    return f"{text}, going {direction}" if direction else text


class LiveLine(Output):
    """One line that a terminal redraws. Events, photos, and frames that go to a pipe get a line each."""

    def __init__(self, sources: Callable[[], Sequence[str]], *, events_only: bool, live: bool) -> None:
        file = LineFile(None)
        self.name, self._events_only = file.name, events_only
        self._relay = Relay(file.write, ROOM if live else None, file.close)
        self._sources = sources
        self.follow_views()
        self._terminal = sys.stdout.isatty()
        self._drawn = False

    def follow_views(self) -> None:
        self._rates = {source: Rate() for source in self._sources()}
        self._answers = dict.fromkeys(self._sources(), "waiting")

    def write(self, labelled: Labelled) -> None:
        if self._events_only or not labelled.first:
            return
        frame, rate, several = labelled.frame, self._rates[labelled.source], len(self._rates) > 1
        rate.tick()
        regions = ", ".join(f"{each.name}: {describe_answer(each)}" for each in labelled.regions)
        answer = self._answers[labelled.source] = regions or describe_answer(labelled)
        line = f"{frame.file or f'frame {frame.index}  {rate.per_second:.1f} fps'}  {answer}"
        if frame.file or not self._terminal:
            self._print(f"{labelled.source}  {line}" if several and not frame.file else line)
            return
        line = printable(" | ".join(self._answers.values()) if several else line)
        self._relay.put(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K")
        self._drawn = True

    def announce(self, happened: Event) -> None:
        if happened["event"] == "source_lost":
            self._answers[happened["source"]] = "lost"
        self._print(_describe_event(happened), important=True)

    def poll(self) -> str | None:
        return self._relay.poll()

    def close(self) -> None:
        if self._drawn:
            self._relay.put("\n", important=True)
        self._relay.close()

    def _print(self, line: str, *, important: bool = False) -> None:
        erase = "\r\x1b[K" if self._drawn else ""
        self._relay.put(f"{erase}{printable(line)}\n", important=important)
        self._drawn = False


class Warnings(Output):
    """Faults and recoveries on standard error, for when standard output goes to a program."""

    name = "standard error"

    def __init__(self, *, live: bool) -> None:
        self._relay = Relay(self._log, ROOM if live else None)

    def announce(self, happened: Event) -> None:
        if "label" not in happened:
            self._relay.put(happened)

    def close(self) -> None:
        self._relay.close()

    @staticmethod
    def _log(happened: Event) -> None:
        log.log(logging.WARNING if "cause" in happened else logging.INFO, "%s", describe_event(happened))
