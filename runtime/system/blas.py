"""Keeping numpy to one thread while frames are scored.

Its threads go on spinning after a product, which doubled the next frame's time on two cores.
"""

import threading
from contextlib import ExitStack

from threadpoolctl import ThreadpoolController


class _OneThread:
    """The limit is the whole process's, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock, self._limit, self._inside = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(self._blas.limit(limits=1))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


ONE_BLAS_THREAD = _OneThread()
"""Made on import: its search holds the loader's lock, and could deadlock with another thread's import."""
