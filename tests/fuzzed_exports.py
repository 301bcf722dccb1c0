"""Damages label tables and zips, and reads them under a cap on memory and time.

`python -m tests.fuzzed_exports FOLDER SEED ROUNDS` counts those read and refused. Anything else fails.
"""

import io
import json
import logging
import random
import resource
import signal
import sys
import zipfile
from collections import Counter
from pathlib import Path

from mote_edge import MoteError
from mote_edge.runtime.data.archives import unpacked
from mote_edge.runtime.data.folders import find_classes, find_splits

FILES = [{"path": f"images/{name}.jpg", "category": "training", "label": {"label": name}} for name in "ab"]
TABLES = {
    "labels.csv": b'split,file,label\ntrain,a.jpg,"x, y"\ntest,images/b.jpg,z\ntrain,c,z\n',
    "bare.csv": b"a.jpg;x\nb.jpg;y\n",
    "_classes.csv": b"filename, x, y\na.jpg, 1, 0\nb.jpg, 0, 1\n",
    "info.labels": json.dumps({"files": FILES}).encode(),
}
PIECES = [
    *(
        b",",
        b";",
        b'"',
        b"\n",
        b"\r",
        b"\t",
        b"\0",
        b"\xff",
        b"/",
        b"\\",
        b"../",
        b" ",
        b"1",
        b".jpg",
        b"label",
    ),
    *(b"null", b"[]", b"{}", b"\\ud800", b"\\u0000", b"\xff\xff\xff\xff", b"\0\0\0\0", b"\xe2\x80\xa8"),
    *(b"[" * 5000, b"9" * 5000, b"," * 30_000, b"a/" * 3000, b"x" * 200_000),
]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice([chance.choice(PIECES), chance.randbytes(1), b""])
        data[at : at + chance.choice([0, len(piece), len(piece), chance.randrange(12)])] = piece
    return bytes(data)


def packed(table, data, chance):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", chance.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as archive:
        for name in ("set/images/a.jpg", "set/images/b.jpg", f"set/{table}"):
            name = damaged(name.encode(), chance).decode("latin-1")[:9000] if chance.random() < 0.1 else name
            archive.writestr(zipfile.ZipInfo(name), data, archive.compression)
    return buffer.getvalue()


def fuzz(folder, seed, rounds):
    chance, outcomes = random.Random(seed), Counter()
    (folder / "set" / "images").mkdir(parents=True)
    for name in "abc":
        (folder / "set" / "images" / f"{name}.jpg").touch()
    for number in range(rounds):
        name, data = chance.choice(list(TABLES.items()))
        file, given = (
            (folder / "set" / name, folder / "set") if number % 2 else (folder / f"{number}.zip",) * 2
        )
        data = data if not number % 2 and chance.random() < 0.5 else damaged(data, chance)
        if not number % 2:
            data = packed(name, data, chance)
            data = damaged(data, chance) if chance.random() < 0.8 else data
        file.write_bytes(data)
        signal.alarm(60)
        try:
            find_splits(given)
            found = [path for paths in find_classes(given).values() for path in paths]
            assert all(path.resolve().is_relative_to(unpacked(given).resolve()) for path in found)
            outcomes["read"] += 1
        except MoteError as error:
            assert len(str(error)) < 2000, str(error)[:200]  # noqa: PT017
            outcomes["refused"] += 1
        file.unlink()
    return outcomes


if __name__ == "__main__":
    logging.disable()
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
    print(json.dumps(fuzz(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))))
