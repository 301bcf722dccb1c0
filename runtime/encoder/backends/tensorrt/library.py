"""Loading TensorRT, and hearing what it says."""

import importlib
import logging
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from mote_edge.runtime.encoder.backends.runner import BackendError, UnavailableError
from mote_edge.runtime.system.extras import install_command, nvidia_extra

log = logging.getLogger(__name__)

_OLDEST = (10, 3)


class TensorRt:
    """The module and its logger. TensorRT keeps the first logger it is given, for the life of the process."""

    def __init__(self, api: Any) -> None:
        self.api = api
        self.version: str = api.__version__
        self._errors: deque[str] = deque(maxlen=5)
        errors, worst = self._errors, (api.ILogger.Severity.INTERNAL_ERROR, api.ILogger.Severity.ERROR)

        class Logger(api.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                log.debug("%s", message)
                if severity in worst:
                    errors.append(message.strip())

        self.logger = Logger()

    def forget(self) -> None:
        """Begin a new piece of work, whose failure earlier errors would not explain."""
        self._errors.clear()

    def failure(self, what: str, fix: str) -> BackendError:
        """Make an error that carries TensorRT's own: its calls return only None or False."""
        said = "; ".join(self._errors) or "it gave no reason"
        self.forget()
        return BackendError(f"TensorRT {self.version} could not {what}: {said.rstrip('.')}. {fix}")


def load_tensorrt() -> TensorRt:
    if nvidia_extra() == "jetson":
        fix = "Run `sudo apt install nvidia-jetpack`, and make the environment with --system-site-packages."
    else:
        fix = install_command("gpu")
    try:
        api = importlib.import_module("tensorrt")
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "tensorrt"
        raise UnavailableError(
            "TensorRT is not installed" if absent else f"TensorRT does not load ({error})", fix
        ) from error
    if tuple(map(int, api.__version__.split(".")[:2])) < _OLDEST:
        raise UnavailableError(
            f"TensorRT {api.__version__} is too old", "Install 10.3 or later (JetPack 6.1 or later)."
        )
    return wrap(api)


@cache
def wrap(api: Any) -> TensorRt:
    return TensorRt(api)


@contextmanager
def holding_interrupts() -> Iterator[threading.Event]:
    """Note Ctrl-C or SIGTERM, and raise it afterwards: in a callback, TensorRT would swallow it."""
    interrupted, previous = threading.Event(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is signal.default_int_handler:
                previous[number] = signal.signal(number, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if interrupted.is_set():
            raise KeyboardInterrupt
