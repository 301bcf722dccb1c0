"""Progress with time left, on standard error."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from mote_edge.runtime.system.terminal import printable

Advance = Callable[[float], None]
"""Called with each amount of work done."""

_FORMAT = "{desc}: {percentage:3.0f}% |{bar}| {elapsed} gone, {remaining} left"
_FIRST_LOG_LINE_S = 2
_LOG_INTERVAL_S = 30


@contextmanager
def progress(title: str, total: float) -> Iterator[Advance]:
    """Show how much of `total` is done: a bar on a terminal, and a line now and then in a log."""
    title = printable(title)
    if not sys.stderr.isatty():
        yield _LogLines(title, total).advance
        return
    columns, rows = shutil.get_terminal_size()  # a serial console reports none, and tqdm would show nothing
    with tqdm(
        desc=title,
        total=total,
        bar_format=_FORMAT,
        ncols=columns - 1,
        nrows=rows,
        miniters=0,
        smoothing=0,
        leave=False,
    ) as bar:

        def advance(amount: float) -> None:
            bar.update(min(amount, total - bar.n))

        yield advance


def say(line: str) -> None:
    """Print a result on standard output without tearing a bar."""
    with tqdm.external_write_mode(sys.stderr):
        print(line, flush=True)


class _LogLines:
    def __init__(self, title: str, total: float) -> None:
        self._title, self._total, self._done = title, total, 0.0
        self._start = time.monotonic()
        self._due = self._start + _FIRST_LOG_LINE_S

    def advance(self, amount: float) -> None:
        self._done = min(self._done + amount, self._total)
        now = time.monotonic()
        if now >= self._due:
            self._due = now + _LOG_INTERVAL_S
            elapsed = now - self._start
            line = tqdm.format_meter(self._done, self._total, elapsed, prefix=self._title, bar_format=_FORMAT)
            print(line, file=sys.stderr)
