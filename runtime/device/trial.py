"""Starting a backend in a process of its own, which leaves its engine in the cache.

A build can crash or be killed for its memory, and ONNX Runtime's holds Python's lock throughout. Neither
may happen inside a running stream.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from mote_edge.runtime.encoder.backends.runner import BackendError, RunnerOptions
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.system.errors import MoteError

LONGEST_S = 2 * 3600


def try_apart(bundle: Bundle, backend: str, cancelled: threading.Event) -> None:
    """Return once the backend has passed its self-test in another process."""
    command = [sys.executable, "-m", __name__, backend, str(bundle.folder.absolute())]
    deadline, pipe = time.monotonic() + LONGEST_S, subprocess.PIPE
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=pipe, start_new_session=True) as child:
        said = None
        while said is None:
            if cancelled.is_set() or time.monotonic() > deadline:
                child.kill()
                raise BackendError("building the engine took too long. Try `mote-edge export engine`.")
            with suppress(subprocess.TimeoutExpired):
                said = child.communicate(timeout=0.2)[1].decode(errors="replace")
    if child.returncode < 0:
        raise BackendError(
            f"the process that built the engine was ended by signal {-child.returncode}. "
            "Check the free memory, and try `mote-edge export engine`."
        )
    if child.returncode:
        raise BackendError(said.rpartition("\0")[2].strip()[-2000:])


def _main(backend: str, folder: str) -> None:
    os.nice(10)
    try:
        Encoder(Bundle.open(Path(folder)), backend, RunnerOptions()).close()
    except MoteError as error:
        sys.exit(f"\0{error}")  # marked off from whatever the libraries printed


if __name__ == "__main__":
    _main(*sys.argv[1:])
