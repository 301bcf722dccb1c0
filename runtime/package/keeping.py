"""A device's own copy of the last bundle that passed.

The copy is also what gets loaded. ONNX Runtime maps the weights' files, and `cp`, `scp` or
`rsync --inplace` over the watched ones would change a running model or end its process.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from mote_edge.runtime.package.bundle import BUNDLE, Bundle, prune
from mote_edge.runtime.package.staging import Staging, writing
from mote_edge.runtime.system.errors import DamagedError

log = logging.getLogger(__name__)


@contextmanager
def keeping(bundle: Bundle, kept: Path) -> Iterator[Bundle]:
    """Give a checked copy to try, and keep it unless the block raises. With no room, give the original."""
    with ExitStack() as stack:
        try:
            stack.enter_context(writing(kept, wait=True))  # other streams may watch the same folder
            staging = stack.enter_context(Staging(kept, BUNDLE))
            staging.copy(bundle.folder, bundle.manifest)
            copy = Bundle.open(staging.path)
        except (OSError, DamagedError) as error:
            stack.close()
            Bundle.open(bundle.folder)  # if the original changed meanwhile, that is the cause
            _warn(kept, error)
            copy = None
        yield copy or replace(bundle, may_be_mapped=False)
        if copy:
            try:
                staging.commit()
                prune(kept, copy.manifest)
            except OSError as error:
                _warn(kept, error)


def _warn(kept: Path, error: Exception) -> None:
    cause = getattr(error, "strerror", None) or error
    log.warning("cannot keep a copy of the bundle in %s (%s): a restart cannot fall back on it", kept, cause)
