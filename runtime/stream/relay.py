"""Keeping a slow or failing output away from the frames."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

CALM_S = 5.0
"""How long an output must go without a fault to count as restored."""
_CLOSING_S = 3.0


class LastFault:
    """An output's latest fault. It lasts until a success well after it, so that reports do not flap."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self._when = -math.inf

    def failed(self, cause: str) -> None:
        self.cause, self._when = cause, time.monotonic()

    def succeeded(self) -> None:
        if time.monotonic() - self._when >= CALM_S:
            self.cause = None


class Relay(Generic[Item]):
    """Hands items to `handle` on a thread, with at most `room` waiting and as many again for important ones.

    With no `room`, `put` does the work itself and nothing is dropped: files can wait, where cameras cannot.
    """

    def __init__(
        self, handle: Callable[[Item], None], room: int | None, finish: Callable[[], None] = lambda: None
    ) -> None:
        self._handle, self._room, self._finish = handle, room or 0, finish
        self._fault = LastFault()
        self._raised: Exception | None = None
        self._waiting: deque[Item] = deque(maxlen=2 * self._room)
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="output", daemon=True)
        if room:
            self._thread.start()

    def put(self, item: Item, *, important: bool = False) -> None:
        if not self._room:
            self._deliver(item)
            return
        with self._changed:
            full = len(self._waiting) >= self._room
            if full:
                self._fault.failed("it does not keep up, so some frames are left out of it")
            if important or not full:
                self._waiting.append(item)
                self._changed.notify()

    def poll(self) -> str | None:
        """Say what is wrong, or raise what the handler did that is no fault of a disk or a pipe."""
        if self._raised:
            raise self._raised
        return self._fault.cause

    def close(self) -> None:
        if not self._room:
            self._finish()
            return
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(_CLOSING_S)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    break
                item = self._waiting.popleft()
            self._deliver(item)
        self._finish()

    def _deliver(self, item: Item) -> None:
        try:
            self._handle(item)
        except OSError as error:
            self._fault.failed(error.strerror or str(error))
        except Exception as error:
            self._raised = error
        else:
            self._fault.succeeded()
