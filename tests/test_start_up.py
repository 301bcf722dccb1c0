import json
import os
import sys

import numpy as np
import pytest

from tests.conftest import process

_CTRL_C_IN_AN_IMPORT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error}

sys.meta_path.insert(0, Finder())
from mote_edge.__main__ import main
sys.argv[1:] = ["classify", "a.jpg"]
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("module", "error"),
    [
        ("argparse", "KeyboardInterrupt"),
        ("importlib.metadata", "KeyboardInterrupt"),
        ("tqdm", "KeyboardInterrupt"),
        ("mote_edge.cli.train", "KeyboardInterrupt"),
        ("numpy", "ImportError"),  # as a compiled module reports it
        ("numpy", "RuntimeError"),
    ],
)
def test_ctrl_c_while_libraries_load_is_a_clean_stop(module, error):
    result = process("-c", _CTRL_C_IN_AN_IMPORT.format(module=module, error=error))
    assert (result.status, result.err) == (130, "error: interrupted.\n")


_AS_ONNX_RUNTIME_LOADS = """
import os, sys

def hear(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(hear)
import mote_edge
mote_edge.Classifier(sys.argv[1], backend="onnxruntime")
"""


def test_telemetry_is_off_before_onnx_runtime_loads_unless_the_user_chose(bundle, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert process("-c", _AS_ONNX_RUNTIME_LOADS, bundle).out == "1\n"
    assert process("-c", _AS_ONNX_RUNTIME_LOADS, bundle, ORT_DISABLE_TELEMETRY=0).out == "0\n"


_WITH_NO_ENTRY_IN_PASSWD = """
import json, pwd
pwd.getpwuid = {}.__getitem__
from mote_edge.runtime.encoder.backends.cache import EngineCache
from huggingface_hub import constants
print(json.dumps([str(EngineCache().folder), constants.HF_HUB_CACHE]))
"""


@pytest.mark.parametrize(
    "variables",
    [{}, {"HOME": ""}, {"HOME": "/"}, {"HOME": "/nonexistent"}, {"XDG_CACHE_HOME": "~/.cache"}],
    ids=str,
)
def test_a_user_with_no_home_gets_a_private_cache(tmp_path, monkeypatch, variables):
    for name in ("HOME", "MOTE_EDGE_CACHE", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    result = process("-c", _WITH_NO_ENTRY_IN_PASSWD, cwd=tmp_path, TMPDIR=tmp_path, **variables)
    (cache,) = tmp_path.iterdir()
    assert json.loads(result.out) == [f"{cache}/mote-edge", f"{cache}/huggingface/hub"]
    assert cache.stat().st_mode & 0o777 == 0o700


def test_a_link_in_the_place_of_that_cache_is_not_followed(cli, bundle, dataset, tmp_path, monkeypatch):
    (tmp_path / "planted").mkdir()
    (tmp_path / f"mote-edge-cache-{os.getuid()}").symlink_to("planted")
    for name, value in {"HOME": "/", "MOTE_EDGE_CACHE": "", "XDG_CACHE_HOME": "", "TMPDIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    result = cli("stream", "--watch", "--bundle", bundle, "--source", dataset / "test/red", "--json")
    assert (len(result.records), "set XDG_CACHE_HOME" in result.err) == (2, True)
    assert not any((tmp_path / "planted").iterdir())


def test_info_gives_the_version_that_loads_and_not_one_behind_it(cli, tmp_path, monkeypatch):
    (tmp_path / "numpy-1.0.dist-info").mkdir()
    (tmp_path / "numpy-1.0.dist-info/METADATA").write_text("Name: numpy\nVersion: 1.0\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert cli("info", "--json").records[0]["versions"]["numpy"] == np.__version__


def test_a_stop_that_lands_in_a_destructor_is_not_lost():
    code = """
import signal, sys, time
from mote_edge.cli import info, main

class Unlucky:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def run(_):
    Unlucky()
    time.sleep(30)

info.configure = lambda parser: parser.set_defaults(run=run)
sys.exit(main(["info"]))
"""
    result = process("-c", code)
    assert (result.status, result.err) == (130, "error: interrupted.\n")
