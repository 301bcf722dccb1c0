"""Records as lines of text: JSON Lines and CSV."""

import csv
import io
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from mote_edge.runtime.stream.output import Labelled, Output, StreamEndedError
from mote_edge.runtime.stream.relay import Relay
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import Event
from mote_edge.runtime.system.wording import spreadsheet_cell

ROOM = 1000
_COLUMNS = (
    *("time", "event", "source", "frame", "file", "bundle"),
    *("label", "state", "class_id", "confidence", "task", "output", "cause"),
    *("region", "id", "sequence", "lasted", "request", "position"),
    *("track", "direction", "objects"),
)


class LineFile:
    """Appends to a file, or to standard output, and leaves only whole lines even if the disk fills.

    It keeps no buffer: Python's would stay locked while a pipe is stalled, and the process could not end.
    """

    def __init__(self, path: Path | None, header: str = "") -> None:
        self.name = "standard output" if path is None else str(path)
        self._header, self._unwritten = header.encode(), b""
        self._file: io.FileIO | None = None
        self._regular: Path | None = None
        if path is None:
            with suppress(io.UnsupportedOperation):  # a program that calls `main` may have replaced it
                self._file = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        else:
            self._file = self._open(path)

    def write(self, text: str) -> None:
        if self._file is None:
            print(text, end="", flush=True, file=getattr(sys.stdout, "raw_stream", None))  # already printable
            return
        if self._regular and (self._file.closed or not _is_at(self._regular, self._file)):
            self.close()  # first, as it may have been deleted to make room
            self._file = self._open(self._regular)
        try:
            self._drain(self._file)
            # Each time, as logrotate may have emptied the file.
            if self._header and not os.fstat(self._file.fileno()).st_size:
                self._unwritten = self._header
                if not self._regular:  # a pipe always looks empty
                    self._header = b""
            self._unwritten += text.encode(errors="backslashreplace")
            self._drain(self._file)
        except BrokenPipeError as error:
            if self._file.closefd:
                raise
            raise StreamEndedError from error

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()

    def _open(self, path: Path) -> io.FileIO:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._unwritten = b""
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as earlier:
                earlier.seek(-1, os.SEEK_END)
                self._unwritten = b"" if earlier.read() == b"\n" else b"\n"  # the power went in mid-line
        file = io.FileIO(path, "a")
        self._regular = path if path.is_file() else None
        return file

    def _drain(self, file: io.FileIO) -> None:
        while self._unwritten:
            self._unwritten = self._unwritten[os.write(file.fileno(), self._unwritten) :]


def _is_at(path: Path, file: io.FileIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False


class Lines(Output):
    """JSON Lines. `live` says that the frames cannot wait for a slow reader."""

    header = ""

    def __init__(self, path: Path | None, *, events_only: bool, live: bool) -> None:
        file = LineFile(path, self.header)
        self.name, self._events_only = file.name, events_only
        self._relay = Relay(file.write, ROOM if live else None, file.close)

    def write(self, labelled: Labelled) -> None:
        if not self._events_only:
            self._relay.put(self._line(labelled.record()))

    def announce(self, happened: Event) -> None:
        self._relay.put(self._line(happened), important=True)

    def poll(self) -> str | None:
        return self._relay.poll()

    def close(self) -> None:
        self._relay.close()

    def _line(self, record: dict[str, Any]) -> str:
        return json.dumps(record) + "\n"


class Csv(Lines):
    def __init__(self, path: Path, *, events_only: bool, live: bool, inspect: bool = False) -> None:
        self._columns = _COLUMNS + ("pass", "reason", "score", "threshold") * inspect
        self.header = ",".join(self._columns) + "\r\n"
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as earlier:
                if earlier.readline(1000).rstrip() not in ("", self.header.rstrip()):
                    raise MoteError(f"{path} has other columns than a stream adds. Give --csv another file.")
        super().__init__(path, events_only=events_only, live=live)

    def _line(self, record: dict[str, Any]) -> str:
        line = io.StringIO()
        record = record | {"objects": json.dumps(record["objects"])} if "objects" in record else record
        record = record | (record.get("inspection") or {})
        csv.writer(line).writerow(spreadsheet_cell(record.get(column)) for column in self._columns)
        return line.getvalue()
