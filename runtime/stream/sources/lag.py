"""Working out when a live source's frames were taken, which is some time before they arrive."""

import math
import re
from collections import deque

_NETWORK_LAG_S = 0.25
"""What a network camera is allowed for encoding and sending a frame."""
_HELD_FRAMES = 3
"""Besides that: one for the exposure, one that the parser holds back, and one in the decoder."""
_LONGEST_HELD_S = 3.0
_REMEMBERED_S = 20.0
"""For how long the quickest arrival is the measure, since two clocks drift apart."""


def usual_lag(address: str) -> float:
    """Give the seconds to allow a kind of source. GStreamer's `rtspsrc` adds its `latency`, or 2 s."""
    latency = re.search(r"\blatency=(\d{1,6})", address)
    buffered = (int(latency[1]) / 1000 if latency else 2.0) if "rtspsrc" in address else 0.0
    return buffered + _NETWORK_LAG_S * ("://" in address)


class LagEstimator:
    """Gives the earliest time at which each frame of one connection is likely to have been taken.

    The lag that all frames share cannot be seen from here, and is allowed for. What one frame has on top, in
    a stall or a backlog, is measured: by its stamp, against the frame that arrived quickest.
    """

    def __init__(self, opened: float, usual: float, given: float | None = None) -> None:
        """`usual` is the camera's own lag. `given` is the user's figure for that and the held frames."""
        self._opened, self._usual, self._given = opened, usual, given
        self._quickest: deque[tuple[float, float]] = deque()
        """Arrivals and their offsets from the stamps. The least offset is first."""
        self._times: deque[float] = deque(maxlen=16)
        self._on_time = 0

    def taken(self, arrived: float, stamp: float | None) -> float:
        """Both times are on the monotonic clock. `stamp` is the camera's, if it sends any."""
        self._times.append(arrived if stamp is None else stamp)
        sent = arrived if stamp is None else self._sent(arrived, stamp)
        if len(self._times) == 1:  # a snapshot was taken when it was asked for
            sent = self._opened
        if self._given is not None:
            return sent - self._given
        interval = (self._times[-1] - self._times[0]) / max(len(self._times) - 1, 1)
        return sent - self._usual - min(_HELD_FRAMES * interval, _LONGEST_HELD_S)

    def _sent(self, arrived: float, stamp: float) -> float:
        offset, quickest = arrived - stamp, self._quickest
        self._on_time += offset >= (quickest[0][1] if quickest else math.inf)
        while quickest and quickest[-1][1] >= offset:
            quickest.pop()
        quickest.append((arrived, offset))
        while quickest[0][0] < arrived - _REMEMBERED_S:
            quickest.popleft()
        # The frames that piled up during the opening come in a rush, each quicker than the last.
        return stamp + quickest[0][1] if self._on_time >= 3 else self._opened
