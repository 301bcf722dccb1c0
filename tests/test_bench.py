import json
import os

import pytest

from mote_edge.bench import timing
from mote_edge.bench.turns import in_turns
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.system import hardware
from tests.conftest import process, without


@pytest.fixture
def _no_second_process(monkeypatch):
    monkeypatch.setattr("mote_edge.bench.timing.measure_start_up", lambda _: None)


def test_a_line_for_each_bundle_and_backend(cli, bundles, monkeypatch):
    measured, measure = [], timing.measure_start_up

    def only_the_first(*given):
        measured.append(measured[0] if measured else measure(*given))
        return measured[0]

    monkeypatch.setattr(timing, "measure_start_up", only_the_first)
    folders = ("--bundle", bundles(tasks=1), "--bundle", bundles(precision="int8"))
    flags = ("--backend", "onnxruntime", "openvino", "--frames", 5, "--threads", 1, "--batch", 3, 1)
    records = cli("bench", *folders, *flags, "--json").records
    assert [(each["backend"], each["precision"], each["experts"], each["threads"]) for each in records] == [
        (backend, precision, experts, 1)
        for precision, experts in (("fp32", 1), ("int8", 3))
        for backend in ("onnxruntime", "openvino")
    ]
    record, latency = records[0], records[0]["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"] <= latency["p99"]
    assert list(record["stages_ms"]) == ["decode", "resize", "upload", "engine", "fusion"]
    assert (list(record["fps_by_batch"]), record["fps_by_batch"]["1"]) == (["1", "3"], record["fps"])
    assert record["start_up_ms"] > latency["min"]
    assert 0 < record["start_up_memory_mb"] < record["peak_memory_mb"]  # this process has torch
    assert {"onnxruntime", "opencv"} <= set(record["machine"]["versions"])


def test_the_table_the_json_and_the_plot(cli, bundle, tmp_path):
    out = cli("bench", "--bundle", bundle, "--frames", 1, "--out", tmp_path / "new").out
    assert all(words in out for words in ("3 routed experts", "p99", "batch 4", hardware.processor()))
    (record,) = json.loads((tmp_path / "new" / "bench.json").read_text())
    assert f"{record['latency_ms']['median']:.1f} ms" in out
    assert read_image(tmp_path / "new" / "bench.png").std() > 10


def test_a_file_is_no_place_for_the_results(cli, bundle, tmp_path):
    (tmp_path / "bench.json").write_text("kept")
    cli("bench", "--bundle", bundle, "--out", tmp_path / "bench.json").refused("Give --out a folder")


def test_a_bare_device_gets_the_json_and_is_told_what_the_plot_needs(bundle, tmp_path):
    (tmp_path / "bench.png").write_text("an earlier run's")
    result = process(
        *without("torch", "matplotlib"), "bench", "--bundle", bundle, "--out", tmp_path, "--json"
    )
    assert result.records == json.loads((tmp_path / "bench.json").read_text())
    assert "`report` extra" in result.err
    assert not (tmp_path / "bench.png").exists()


@pytest.mark.usefixtures("_no_second_process")
def test_a_jetsons_power_mode_is_reported(cli, bundle, tmp_path, monkeypatch):
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\necho 'NV Power Mode: 15W'; echo 0\n")
    (tmp_path / "nvpmodel").chmod(0o755)
    assert hardware.power_mode() is None
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert "power mode 15W" in cli("bench", "--bundle", bundle, "--frames", 1).out


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            "cpu family\t: 6\nmodel\t\t: 190\nmodel name\t: Intel(R) N100\nflags\t: sse avx2 avx_vnni\n",
            "Intel(R) N100 (family 6 model 190, avx2, avx_vnni)",
        ),
        ("Features\t: fp asimd asimddp\nModel\t\t: Raspberry Pi 5\n", "Raspberry Pi 5 (asimddp)"),
    ],
)
def test_the_processor_is_named_with_its_matrix_instructions(tmp_path, monkeypatch, text, name):
    monkeypatch.setattr(hardware, "CPU_INFO", tmp_path / "cpuinfo")
    hardware.CPU_INFO.write_text(text)
    assert hardware.processor() == name


def test_jobs_take_turns_and_a_slow_ones_are_spread_out():
    order = []
    in_turns("", [lambda name=name: order.append(name) for name in "abc"], [6, 6, 2])
    assert "".join(order) == "abc" + "ab" * 2 + "abc" + "ab" * 2


@pytest.mark.usefixtures("_no_second_process")
def test_real_photos_are_timed_one_after_another(cli, bundle, dataset, tmp_path, monkeypatch):
    seen, resize = set(), Encoder.resized
    monkeypatch.setattr(
        Encoder, "resized", lambda self, *given: seen.add(given[0].tobytes()) or resize(self, *given)
    )
    (result,) = cli(
        "bench", "--bundle", bundle, "--images", dataset / "test", "--frames", 6, "--json"
    ).records
    assert (len(seen), result["latency_ms"]["mean"]) == (6, pytest.approx(1000 / result["fps"], rel=0.01))
    cli("bench", "--bundle", bundle, "--images", tmp_path).refused("no readable photo")
