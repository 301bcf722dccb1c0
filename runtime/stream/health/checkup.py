"""The checks that need the disk: of the store, of the answers, and of the threshold for a precision."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from mote_edge.runtime.classes.repair import DAMAGED_COPY
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.record.accuracy import Threshold, needed_for, threshold_for, wilson
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.system.errors import MoteError

EVERY_S, IDLE_S = 1.0, 30.0
"""Between two checkups: if the record has changed, and if not."""
RECENT, FEWEST_EARLIER = 50, 100
"""A camera's last answers are compared with its earlier ones, once there are enough of those."""
_READ = 2000
_Z, _LEAST_RISE = 3.0, 0.1
"""A rise is so many standard deviations, and so large a share of all answers."""
_LONGEST_RISE_S = 86_400
"""After so long, a share that has risen counts as the usual one."""
_WORDS = {"more_unknowns": "answers were unknown", "more_mistakes": "answers that got feedback were wrong"}


class Checkup(Output):
    """It works on a thread of its own. `precision` is the share of answers that should be right, if any."""

    name = "checkup"

    def __init__(self, shared: Shared, precision: float | None) -> None:
        self._shared, self._record, self._precision = shared, shared.record, precision
        self._usual: dict[tuple[str, str], tuple[float, float]] = {}
        """For each problem and camera with a rise: the share before it, and when it was found."""
        self._writes, self._asked_at = -1, 0.0
        self._relay = Relay[None](self._check, 1)
        if precision is None:
            self._record.keep("precision", None)
        elif (kept := self._record.kept.get("precision")) and kept["target"] == precision:
            self._hold_to(precision, Threshold(kept["threshold"], kept["state"], kept["feedback"]))
        else:
            self._hold_to(precision, threshold_for(precision, []))

    def poll(self) -> None:
        self._relay.poll()  # to leave one out is no fault
        writes, since = self._record.writer.writes, time.monotonic() - self._asked_at
        if since >= (IDLE_S if writes == self._writes else EVERY_S):
            self._writes, self._asked_at = writes, time.monotonic()
            self._relay.put(None)

    def close(self) -> None:
        self._relay.close()

    def _check(self, _: None) -> None:
        if (serving := self._shared.model.serving) is None:
            return
        with suppress(OSError, MoteError):  # a failing store or record says so itself
            store = serving.pipeline.store
            losses = (store.folder / DAMAGED_COPY).exists() and store.setting("damage")
            cause = (
                f"what it was taught had to be repaired: {losses} Delete {DAMAGED_COPY} to end this warning."
            )
            self._shared.problems.note("store_repaired", cause if losses else None)
        with suppress(OSError, MoteError):
            newest = f"ORDER BY number DESC LIMIT {_READ}"
            with self._record.writer.reading() as connection:
                answers = connection.execute(
                    f"SELECT camera, state, confidence FROM entries {newest}"
                ).fetchall()
                columns = "camera, place, slip, confidence, state"
                told = connection.execute(
                    f"SELECT {columns} FROM entries WHERE till != '' {newest}"
                ).fetchall()
            # What is unknown only for the sake of the precision says nothing of the scene.
            least = serving.pipeline.decider.threshold if self._precision else 2
            things = (each for each in answers if each[1] in ("known", "unknown"))
            self._compare("more_unknowns", [(e[0], e[1] == "unknown" and e[2] < least) for e in things])
            self._compare("more_mistakes", [(each[0], each[1] != 1) for each in told])
            if self._precision:
                believed = [(each[3], each[1] == 1) for each in told if not each[2] and each[4] != "empty"]
                self._hold_to(self._precision, threshold_for(self._precision, believed))

    def _compare(self, problem: str, answers: Sequence[tuple[str, bool]]) -> None:
        """Each answer is its camera and whether it was bad, the newest first."""
        cameras: dict[str, list[bool]] = defaultdict(list, {c: [] for p, c in self._usual if p == problem})
        for camera, bad in answers:
            cameras[camera].append(bad)
        for camera, every in cameras.items():
            recent, earlier, key = sum(every[:RECENT]), every[RECENT:], (problem, camera)
            if key in self._usual:
                usual, found = self._usual[key]
                ended = len(every) < RECENT or time.monotonic() - found > _LONGEST_RISE_S
                if ended or recent / RECENT < usual + _LEAST_RISE:
                    del self._usual[key]
                    self._shared.problems.note(problem, None, camera)
            elif len(earlier) >= FEWEST_EARLIER:
                usual, low = sum(earlier) / len(earlier), wilson(recent, RECENT, _Z)[0]
                if low > wilson(sum(earlier), len(earlier))[1] and recent / RECENT >= usual + 2 * _LEAST_RISE:
                    self._usual[key] = usual, time.monotonic()
                    cause = f"{recent} of the last {RECENT} {_WORDS[problem]}, where {usual:.0%} is usual."
                    self._shared.problems.note(problem, cause, camera)

    def _hold_to(self, precision: float, threshold: Threshold) -> None:
        self._shared.model.threshold = threshold
        kept = {"target": precision, "threshold": threshold.value, "state": threshold.state}
        self._record.keep("precision", {**kept, "feedback": threshold.feedback})
        wanted, meanwhile = f"{100 * precision:g}%", "Until then, all but the surest answers are unknown."
        causes = {
            "too_little": f"there is too little feedback to tell which threshold gives {wanted} precision. "
            f"It takes at least {needed_for(precision)} right answers. {meanwhile}",
            "unreachable": f"by the feedback, no threshold gives {wanted} precision. Teach the worst pairs "
            f"of classes, or ask for less. {meanwhile}",
        }
        self._shared.problems.note("precision", causes.get(threshold.state))
