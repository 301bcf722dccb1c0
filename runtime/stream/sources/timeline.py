"""Where each frame of a recording lies in time."""

import cv2


class Timeline:
    """Follows the file's own stamps, as a phone's or a recorder's frame rate varies. It never goes back."""

    def __init__(self, capture: cv2.VideoCapture) -> None:
        stated = capture.get(cv2.CAP_PROP_FPS)
        self.fps = stated if 0 < stated < 1000 else 25.0  # a bare stream of frames states none
        self.listed = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        """Some containers count their frames, and the others multiply their length by the stated rate."""
        self._capture, self._length = capture, self.listed / stated if stated > 0 else 0
        self._frames, self._clock, self._offset = 0, 0.0, 0.0

    def advance(self) -> float:
        """Give the seconds from the first frame to the one just read."""
        stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if not self._frames:
            self._offset = -max(stamp, 0)
        elif not stamp > 0:  # it has none
            self._clock += 1 / self.fps
        elif stamp + self._offset > self._clock:
            self._clock = stamp + self._offset
        else:  # recordings joined end to end start again
            self._clock += 1 / self.fps
            self._offset = self._clock - stamp
        self._frames += 1
        return round(self._clock, 6)

    def reached(self, share: float) -> bool:
        """Tell whether this share of the recording has been read, by its frames or by its length."""
        return self._frames >= share * self.listed or self._clock + 1 / self.fps >= share * self._length

    def overran(self) -> bool:
        """Tell whether it has gone well past the end that it stated, by both."""
        return self._frames > 1.1 * self.listed and self._clock > 1.1 * self._length
