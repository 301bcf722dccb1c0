"""Putting updates in order."""

from collections import Counter, deque
from collections.abc import Sequence

from mote_edge.runtime.package.update import Update
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import some


def newest(updates: Sequence[Update]) -> Update:
    """Give an update that ends in the bundle to which they all lead.

    An id depends on content alone, so after `train undo` the updates can come back to a bundle. The end
    is then the one that they enter more often than they leave.
    """
    steps = {(update.base, update.target) for update in updates if update.base != update.target}
    entered, left = Counter(target for _, target in steps), Counter(base for base, _ in steps)
    by_target = {update.target: update for update in updates}
    ends = [target for target in by_target if not left[target]]
    ends = ends or [target for target in by_target if entered[target] > left[target]]
    if len(ends) != 1:
        names = some([str(by_target[end].path) for end in ends or by_target], 4)
        raise MoteError(
            f"these do not lead to one bundle, as any of {names} could be the last. "
            "Add the updates that are missing between them, or leave out those that you do not want."
        )
    return by_target[ends[0]]


def route(updates: Sequence[Update], start: str | None, end: str) -> list[Update] | None:
    """Give the fewest updates that lead from one bundle to another, or None. `start` None is no bundle."""
    routes: dict[str | None, list[Update]] = {start: []}
    waiting = deque([start])
    while waiting:
        here = waiting.popleft()
        for update in updates:
            if update.base in (here, None) and update.target not in routes:
                routes[update.target] = [*routes[here], update]
                waiting.append(update.target)
    return routes.get(end)
