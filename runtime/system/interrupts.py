"""Making sure that Ctrl-C and SIGTERM end a command."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_AGAIN_S = 0.1


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt for SIGTERM too, and send the signal again if that exception is lost.

    Python drops an exception that is raised while a destructor or a weak reference's callback runs.
    """

    def on_dropped(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            again = threading.Timer(_AGAIN_S, os.kill, (os.getpid(), signal.SIGTERM))
            again.daemon = True
            again.start()
        else:
            hook(dropped)

    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    hook, sys.unraisablehook = sys.unraisablehook, on_dropped
    try:
        yield
    finally:
        sys.unraisablehook = hook
        signal.signal(signal.SIGTERM, handler)
