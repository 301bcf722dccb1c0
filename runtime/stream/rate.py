"""A frame rate to show."""

import time
from collections import deque


class Rate:
    """Over the last thirty frames."""

    def __init__(self) -> None:
        self.per_second = 0.0
        self._times: deque[float] = deque(maxlen=30)

    def tick(self) -> None:
        self._times.append(time.perf_counter())
        if span := self._times[-1] - self._times[0]:
            self.per_second = (len(self._times) - 1) / span
