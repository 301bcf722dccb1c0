"""Killing a piece of work, or filling its disk, at each step by which it changes a folder.

    for ending in at_every_step(lambda: must("install", update, "--bundle", folder), folder, "kill"):
        assert state(folder) in (before, after)

The folder is put back before each round. The last round is the one in which nothing went wrong.
"""

import errno
import gc
import io
import os
import shutil
import signal
import sqlite3
import sys
import tempfile
import traceback
import warnings
from itertools import count
from pathlib import Path

FAULTS = ("kill", "full")
_CHANGES = {"os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.symlink"}
_NEED_ROOM = {"create", "write", "sync", "os.rename", "os.link", "os.mkdir"}
_ENDINGS = {10: "whole", 11: "survived", 12: "failed"}


def at_every_step(work, folder, fault, every=1):
    """Run `work` in a forked process, and leave `folder` as a fault at each of its steps would in turn.

    With `every`, only one step in so many is taken.

    "kill" copies the folder just before each step, or halfway through a write, which is what SIGKILL
    would leave there. "full" fails that step, and all later ones that need room. Yields "killed", "failed"
    (`work` raised OSError or MoteError, or returned a status that is not 0), "survived" (the disk filled
    up, and it ended well) or "whole".
    """
    with tempfile.TemporaryDirectory() as scratch:
        rounds = {"kill": _kills, "full": _full_disks}[fault](work, Path(folder), Path(scratch), every)
        for step, ending in enumerate(rounds):
            assert ending != "whole" or step > 0, "the work changed nothing in the folder"
            yield ending


def _kills(work, folder, scratch, every):
    assert _fork(work, _Disk(folder, copies=scratch, every=every)) == "whole"
    steps = len(list(scratch.iterdir()))
    _copy(folder, scratch / str(steps) / "folder")
    for step in range(steps + 1):
        _copy(scratch / str(step) / "folder", folder)
        yield "killed" if step < steps else "whole"


def _full_disks(work, folder, scratch, every):
    _copy(folder, scratch / "folder")
    for step in count(0, every):
        _copy(scratch / "folder", folder)
        yield (ending := _fork(work, _Disk(folder, full_at=step)))
        if ending == "whole":
            return


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, target, symlinks=True)


def _fork(work, disk):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of threads, which the child does not use
        child = os.fork()
    if not child:
        status = 1
        try:
            status = _run(work, disk)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in _ENDINGS, f"the work crashed with status {status}, with the disk full at {disk.full_at}"
    return _ENDINGS[status]


def _run(work, disk):
    from mote_edge import MoteError

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(240)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    gc.disable()  # a collection would make the child copy all of its parent's memory
    disk.attach()
    try:
        result = work()
        failed = isinstance(result, int) and result != 0
    except (OSError, MoteError):
        failed = True
    assert disk.struck or not failed, "the work failed by itself"
    return 12 if failed else 11 if disk.struck else 10


class _Disk:
    """Hears each step of a process. It fills up at step `full_at`, or is copied to `copies` at each."""

    def __init__(self, folder, full_at=None, copies=None, every=1):
        self.full_at, self.struck, self._copying = full_at, False, False
        self._folder, self._copies, self._every, self._steps = folder.absolute(), copies, every, count()

    def attach(self):
        disk, real_open = self, io.open

        class File(io.FileIO):
            def write(self, data):
                data = bytes(data)
                half = super().write(data[: len(data) // 2])
                disk.take("write")
                return half + super().write(data[half:])

        def open_file(file, mode="r", *arguments, **settings):
            if mode == "wb" and self._inside(file):
                return io.BufferedWriter(File(file, "w"))
            return real_open(file, mode, *arguments, **settings)

        def sync(_):
            self.take("sync")  # and no more, as a real one is slow and a kill cannot tell

        class Connection(sqlite3.Connection):
            """SQLite answers for its own writes. The steps are its commits, with all else written."""

            def __exit__(self, kind, *rest):
                if kind is None and self.total_changes != getattr(self, "committed", 0):
                    self.committed = self.total_changes
                    try:
                        disk.take("write")
                    except OSError:
                        self.rollback()
                        raise sqlite3.OperationalError("database or disk is full") from None
                return super().__exit__(kind, *rest)

        def connect(file, *arguments, **settings):
            kind = Connection if self._inside(file) else sqlite3.Connection
            return real_connect(file, *arguments, factory=kind, **settings)

        real_connect, sqlite3.connect = sqlite3.connect, connect
        io.open, os.fsync = open_file, sync
        if accessor := getattr(Path, "_accessor", None):  # Python 3.10 holds on to the original
            accessor.open = open_file
        sys.addaudithook(self._hear)

    def take(self, kind):
        if self._copies is None:
            if kind in _NEED_ROOM and (self.struck or next(self._steps) == self.full_at):
                self.struck = True
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        elif not self._copying and (step := next(self._steps)) % self._every == 0:
            self._copying = True
            (place := self._copies / str(step // self._every)).mkdir()
            _copy(self._folder, place / "folder")
            self._copying = False

    def _hear(self, name, arguments):
        if name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and self._inside(arguments[0]):
            self.take("create")
        elif name == "os.remove" and not os.path.lexists(arguments[0]):
            return  # it changes nothing, and would only make more rounds
        elif name in _CHANGES and any(map(self._inside, arguments[:2])):
            self.take(name)

    def _inside(self, path):
        return isinstance(path, str | os.PathLike) and Path(path).absolute().is_relative_to(self._folder)
