"""Seeded damage to updates and settings files gives results or clear errors, under a cap on memory and time.

`python -m tests.test_fuzzing settings FOLDER ROUNDS` runs more rounds than the tests do.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest

from mote_edge import MoteError
from mote_edge.cli import stream
from mote_edge.cli.options import UsageError
from mote_edge.cli.settings_file import apply_settings
from mote_edge.cli.source_options import sources_from
from mote_edge.runtime.device.sharing import install
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.manifest import manifest_id
from mote_edge.runtime.stream.sources.passwords import hide_passwords

ROOT = Path(__file__).parents[1]
MORE_MEMORY = 500 << 20
CPU_S_A_ROUND = 5
SETTINGS = {
    "source": '["rtsp://viewer:s3cret@192.0.2.10/a", "0"]',
    "roi": '["0.25,0,0.5,1", "none"]',
    "events-only": "true",
    "http": "8080",
    "steady": "0.5",
    "only": '["a", "b"]',
    "csv": "'a.csv'",
    "camera-size": '"640x480"',
    "threshold": '"2%"',
    "threads": "2",
}
ODD_TOML = [
    *(
        "nan",
        "-inf",
        "1e999",
        "-1",
        "1979-05-27",
        "07:32:00",
        "{a = 1}",
        "[]",
        "[[]]",
        "[true]",
        '""',
        "false",
    ),
    *('"\\u0000"', '"\\u001b[2J"', '"--json"', '"--"', '["--", "-h"]', '"~nobody/x"', '"\u00b2"', '"\u0663"'),
    *(
        "9" * 5000,
        "0x" + "f" * 5000,
        f'"{"9" * 5000}"',
        "[" * 1100 + "]" * 1100,
        "{a=" * 1100 + "1" + "}" * 1100,
    ),
    *(f'"{"a:/" * 6000}"', f'"{"pw=" * 6000}"', f'"{"x" * 100_000}"', "[" + '"0",' * 999 + "]"),
    *("[" + '"0",' * 30_000 + "]", "1\n" + "a." * 50_000 + "b = 1", "1\n" + "k" * 100_000 + " = 1"),
]
ODD_JSON = [None, True, -1, 0, 2**64, 10**400, 1.5, float("inf"), float("nan"), "", "..", "/", "\0", "\ud800"]
ODD_JSON += ["x" * 5000, [], [[]], [None], {}, {"": {}}]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        # A zip's directory is at its end.
        place = chance.choice([chance.randrange(len(data)), -chance.randint(1, min(600, len(data)))])
        data[place : place + chance.choice([1, 1, 1, 4, 40])] = chance.choice(
            [chance.randbytes(1), b"\xff" * 4, b"\0", b'"', b"[", b"\n", b"="]
        )
    return bytes(data)


def with_odd_value(tree, chance):
    """Replace or drop one value, anywhere in some JSON."""
    if not (tree and isinstance(tree, dict | list)) or chance.random() < 0.1:
        return chance.choice(ODD_JSON)
    tree = tree.copy()
    key = chance.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if chance.random() < 0.1:
        del tree[key]
    else:
        tree[key] = with_odd_value(tree[key], chance)
    return tree


def refuse(message):
    raise UsageError(hide_passwords(message), "stream")


def settings_round(folder, chance):
    parser = argparse.ArgumentParser(prog="stream")
    parser.error = refuse
    stream.configure(parser)
    odd = {chance.choice(list(SETTINGS)): chance.choice(ODD_TOML)} if chance.random() < 0.6 else {}
    data = "\n".join(f"{key} = {value}" for key, value in {**SETTINGS, **odd}.items()).encode()
    (folder / "a.toml").write_bytes(data if odd else damaged(data, chance))
    arguments = argparse.Namespace(words=[])
    apply_settings(folder / "a.toml", parser, arguments)
    sources_from(arguments)


def update_round(folder, chance):
    stored, device, path = ROOT / "tests/formats", folder / "device", folder / "a.update"
    before = Bundle.open(stored / "1/bundle")
    shutil.rmtree(device, ignore_errors=True)
    shutil.copytree(before.folder, device)
    if chance.random() < 0.3:
        path.write_bytes(damaged((stored / "2/from-1.update").read_bytes(), chance))
    else:
        changed = chance.choice(["update.json", "manifest.json", "manifest.json"])
        with zipfile.ZipFile(stored / "2/from-1.update") as intact, zipfile.ZipFile(path, "w") as archive:
            for name in intact.namelist():
                data = intact.read(name)
                if name == changed:
                    tree = with_odd_value(json.loads(data), chance)
                    if name == "manifest.json" and isinstance(tree, dict):
                        tree["id"] = manifest_id(tree)
                    data = json.dumps(tree)
                archive.writestr(name, data)
    try:
        after = install([path], device).bundle
    except MoteError:
        assert Bundle.open(device).id == before.id
        raise
    assert Bundle.open(device).id == after.id


def fuzz(kind, folder, rounds):
    size = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (size + MORE_MEMORY,) * 2)
    refused = 0
    for seed in range(int(rounds)):
        print("seed", seed, file=sys.stderr)
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_S_A_ROUND)  # which ends the process
        try:
            {"settings": settings_round, "update": update_round}[kind](Path(folder), random.Random(seed))
        except MoteError as error:
            refused += 1
            if "viewer:s3cret@" in str(error):
                raise
    print(refused)


@pytest.mark.parametrize(("kind", "rounds"), [("settings", 200), ("update", 120)])
def test_only_results_or_clear_errors(tmp_path, kind, rounds):
    from tests.conftest import process  # not in the fuzzer, which needs no torch

    result = process("-m", "tests.test_fuzzing", kind, tmp_path, rounds, cwd=ROOT)
    assert result.status == 0, result.err[-3000:]
    assert 0.3 * rounds < int(result.out) < rounds


if __name__ == "__main__":
    fuzz(*sys.argv[1:])
