"""What is wrong with a device that still answers."""

import threading
import time
from collections.abc import Callable

from mote_edge.runtime.system.events import Event, event
from mote_edge.runtime.system.types import Json

CAMERA_PROBLEMS = ("covered", "dark", "blinded", "blurred", "moved")
DEVICE_PROBLEMS = ("no_classes", "store_damaged", "store_repaired", "precision")
ANSWER_PROBLEMS = ("more_unknowns", "more_mistakes")


class Problems:
    """For any thread. Each problem gives one event when it is found, and one when it clears."""

    def __init__(self, report: Callable[[Event], None]) -> None:
        self._report, self._lock = report, threading.Lock()
        self._present: dict[tuple[str, str | None], Json] = {}

    @property
    def present(self) -> list[Json]:
        """The oldest first, each with `problem`, `source`, `cause` and `since`."""
        return list(self._present.values())

    def note(self, problem: str, cause: str | None, source: str | None = None) -> None:
        """Say that a problem is there, and why, or with no cause that it is not."""
        with self._lock:
            present = dict(self._present)
            before, about = present.get((problem, source)), {"problem": problem, "source": source}
            if cause:
                present[problem, source] = {"since": time.time(), **(before or about), "cause": cause}
            else:
                present.pop((problem, source), None)
            self._present = present
            if cause and not before:
                self._report(event("problem_found", **about, cause=cause))
            elif before and not cause:
                self._report(event("problem_cleared", **about, lasted=time.time() - before["since"]))
