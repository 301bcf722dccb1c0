"""The runner, the cache and their failures, against the strict fakes."""

import gc
import os
import shutil
import signal
import sys
import types
from contextlib import closing

import numpy as np
import pytest

from mote_edge import Classifier, MoteError
from mote_edge.runtime.encoder.backends import cache
from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import RunnerOptions
from mote_edge.runtime.package.bundle import Bundle
from tests import fake_cuda
from tests.discs import CROWD, labels_of, scene
from tests.fake_cuda import cudaError_t
from tests.fake_tensorrt import make_tensorrt
from tests.miniatures import contents, picture, random_pixels


@pytest.fixture(scope="module")
def bundles(bundles):
    """With full experts, unless a test asks otherwise: each has one engine, which changes with its tasks."""
    return lambda kind="full", *rest, **settings: bundles(kind, *rest, **settings)


@pytest.fixture(scope="module")
def bundle(bundles):
    return bundles()


@pytest.fixture(scope="module")
def model(models):
    return models("full")


@pytest.fixture
def gpu(monkeypatch):
    gpu = fake_cuda.Gpu()
    monkeypatch.setitem(sys.modules, "cuda.bindings", types.SimpleNamespace(runtime=fake_cuda.Runtime(gpu)))
    return gpu


@pytest.fixture
def install(gpu, monkeypatch):
    def install(version):
        monkeypatch.setitem(sys.modules, "tensorrt", make_tensorrt(gpu, version))
        return sys.modules["tensorrt"]._machine

    return install


@pytest.fixture
def trt(install):
    return install("10.3.0")


def start(folder, backend="tensorrt", **options):
    return closing(open_runner(Bundle.open(folder), backend, RunnerOptions(**options))[1])


def use(folder, **options):
    with start(folder, **options) as runner:
        return runner.run(random_pixels(1))


def failing(*names, code=cudaError_t.cudaErrorUnknown):
    return lambda name, _: code if name in names else None


@pytest.mark.parametrize("version", ["10.3.0", "11.1.0.106"])
@pytest.mark.parametrize("kind", ["routed", "full"])
def test_any_batch_gives_the_graphs_features_and_the_caller_keeps_them(install, bundles, version, kind):
    install(version)
    batches = [
        random_pixels(16)[start:end] for start, end in ((0, 1), (1, 2), (2, 5), (5, 14), (14, 15), (15, 16))
    ]
    with start(bundles(kind)) as runner, start(bundles(kind), "onnxruntime") as reference:
        results = [(runner.run(batch), reference.run(batch)) for batch in batches]
    for actual, expected in results:
        for name, theirs in expected.items():
            np.testing.assert_allclose(actual[name], theirs, atol=1e-5)


def test_bench_times_each_stage_by_cuda_events_and_frees_them(cli, gpu, trt, bundle):
    result = cli("bench", "--bundle", bundle, "--backend", "tensorrt", "--frames", 2, "--json")
    (record,) = result.records
    stages = record["stages_ms"]
    assert (stages["upload"], stages["engine"], stages["download"]) == (1, 1, 4)  # the fake's clock
    assert record["machine"]["gpu"].startswith("Orin")
    assert not [kind for kind, _ in gpu.live.values() if kind == "event"]
    # The second process has no fake GPU.
    assert (record["start_up_ms"], "start-up is not measured" in result.err) == (None, True)


def test_a_steady_frame_is_one_graph_launch(gpu, trt, bundle):
    with start(bundle) as runner:
        runner.run(random_pixels(1))
        assert (gpu.calls.count("cudaMalloc"), gpu.calls.count("cudaMallocHost")) == (6, 5)
        gpu.calls.clear()
        runner.run(random_pixels(1))
        assert gpu.calls == ["cudaGraphLaunch", "cudaStreamSynchronize"]


def test_batches_of_changing_sizes_replay_one_graph_each(gpu, trt, bundle):
    with start(bundle) as runner:
        assert gpu.calls.count("cudaGraphInstantiate") == 4
        gpu.calls.clear()
        for images in (1, 2, 1, 4, 3, 2):
            runner.run(random_pixels(images))
        assert gpu.calls == ["cudaGraphLaunch", "cudaStreamSynchronize"] * 6


@pytest.mark.parametrize(
    "step", ["cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphInstantiate", "execute_async_v3"]
)
def test_a_failed_capture_falls_back_to_plain_calls(gpu, trt, bundle, step):
    def fails(name, _):
        return name == step and (step.startswith("cuda") or gpu.capturing is not None) and cudaError_t(901)

    gpu.fails = fails
    with Classifier(bundle, backend="tensorrt") as classifier:
        assert classifier.classify(picture("blue")).label == "blue"
        gpu.calls.clear()
        assert classifier.classify(picture("red")).label == "red"
        assert gpu.calls == [
            "cudaMemcpyAsync",
            "execute_async_v3",
            *["cudaMemcpyAsync"] * 4,
            "cudaStreamSynchronize",
        ]
    assert gpu.live == {}


def test_closing_frees_everything_in_order(gpu, trt, bundle):
    with start(bundle) as runner:
        assert gpu.live
    runner.close()
    assert (gpu.live, trt.freed) == ({}, [*["IExecutionContext"] * 4, "ICudaEngine", "Runtime"])
    with pytest.raises(MoteError, match="closed"):
        runner.run(random_pixels(1))


def test_any_one_call_failing_gives_an_error_or_the_right_answer_and_leaks_nothing(
    gpu, trt, bundle, engine_cache
):
    expected = use(bundle)
    calls, refused = list(gpu.calls), set()
    for place, name in enumerate(calls):
        shutil.rmtree(engine_cache, ignore_errors=True)
        gpu.calls.clear()
        gpu.fails = lambda _, index, place=place: cudaError_t.cudaErrorUnknown if index == place else None
        try:
            np.testing.assert_array_equal(use(bundle)["experts"], expected["experts"])
        except MoteError:
            refused.add(name)
        if gpu.live:
            gc.collect()
        assert len(gpu.live) == ("Free" in name or "Destroy" in name), name  # but for what would not be freed
        gpu.live.clear()
    spared = {
        name
        for name in calls
        if any(word in name for word in ("Free", "Destroy", "Capture", "Instantiate", "timing"))
    }
    assert refused == set(calls) - spared


@pytest.mark.parametrize(
    ("name", "code", "phrase"),
    [
        ("parse_from_file", 999, "In node 7: UNSUPPORTED_NODE"),
        ("build_serialized_network", 999, "build_serialized_network went wrong"),
        ("cudaMalloc", 2, "Close other programs"),
        ("cudaGetDeviceCount", 35, "Install NVIDIA's driver"),
        ("cudaGetDeviceCount", 35, "driver 580 or later"),
    ],
)
def test_failures_reach_the_user(cli, gpu, trt, bundle, name, code, phrase):
    gpu.fails = failing(name, code=cudaError_t(code))
    cli("export", "engine", bundle).refused(phrase)


def test_ctrl_c_cancels_a_build(cli, trt, bundle, engine_cache):
    trt.on_step = lambda: signal.raise_signal(signal.SIGTERM)
    cli("export", "engine", bundle).refused("interrupted")
    assert (trt.builds, engine_cache.exists()) == ([], False)


def test_export_build_goes_on_to_the_engine_which_stream_then_uses(cli, trt, model, dataset, tmp_path):
    exported = cli(
        "export", "build", "--model", model, "--bundle", tmp_path / "bundle", "--precision", "fp16"
    )
    assert "engine passed its self-test" in exported.out
    assert "Building engine" in exported.err
    streamed = cli("stream", "--source", dataset / "test" / "red", "--bundle", tmp_path / "bundle", "--json")
    assert ([each["label"] for each in streamed.records], len(trt.builds)) == (["red", "red"], 1)
    assert "backend: tensorrt" in streamed.err


def test_a_read_only_bundle_runs_and_its_engine_outlives_the_process(trt, bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    folder.chmod(0o555)
    use(folder)
    use(folder)
    assert (len(trt.builds), contents(folder)) == (1, contents(bundle))


def test_a_new_bundle_under_the_old_name_never_gets_the_old_engine(trt, bundles, tmp_path):
    for tasks in (2, 3):
        shutil.rmtree(tmp_path / "bundle", ignore_errors=True)
        assert use(shutil.copytree(bundles(tasks=tasks), tmp_path / "bundle"))["experts"].shape[1] == tasks
    assert trt.builds == [b"", b"timed;"]  # the second build had the first one's timings


def test_version_gpu_and_options_each_get_their_own_engine(gpu, install, bundle, engine_cache, caplog):
    install("10.3.0")
    use(bundle)
    trt = install("10.16.1")
    use(bundle)
    gpu.properties = fake_cuda.cudaDeviceProp(name=b"Thor")
    use(bundle)
    use(bundle, max_batch=2)
    assert (trt.builds, len(list(engine_cache.glob("*.engine")))) == ([b"", b"", b"timed;"], 4)
    assert "refused" not in caplog.text


@pytest.mark.parametrize("kept_bytes", [0, 20])
def test_an_empty_or_cut_engine_is_built_again(trt, bundle, engine_cache, kept_bytes):
    use(bundle)
    (engine,) = engine_cache.glob("*.engine")
    whole = engine.read_bytes()
    engine.write_bytes(whole[:kept_bytes])
    use(bundle)
    assert (len(trt.builds), engine.read_bytes()) == (2, whole)


@pytest.mark.parametrize("change", [(b"10.3.0", b"10.0.1"), (b'"spoil": null', b'"spoil": "nan"')])
def test_a_cached_engine_that_will_not_load_or_pass_is_built_again(gpu, trt, bundle, engine_cache, change):
    use(bundle)
    (engine,) = engine_cache.glob("*.engine")
    cache.EngineCache().store(engine.name[:16], cache.ENGINE, engine.read_bytes().replace(*change))
    use(bundle)
    assert (trt.builds, list(engine_cache.glob("*.engine")), gpu.live) == ([b"", b""], [engine], {})


@pytest.mark.parametrize(
    ("spoil", "phrase"),
    [
        ("nan", "not numbers"),
        ("constant", "same features"),
        ("drift", "10.0% from"),
    ],
)
def test_an_engine_that_computes_nonsense_is_refused_and_the_previous_one_serves_on(
    cli, trt, bundles, engine_cache, spoil, phrase
):
    with Classifier(bundles(tasks=2), backend="tensorrt") as serving:
        before, trt.spoil = contents(engine_cache), spoil
        cli("export", "engine", bundles()).refused("self-test", phrase)
        assert contents(engine_cache) == before
        assert serving.classify(picture(serving.labels[0])).label == serving.labels[0]
    use(bundles(tasks=2))
    assert len(trt.builds) == 3


@pytest.mark.parametrize(
    ("spoils", "compromise", "builds"),
    [
        (lambda plan: "batch", "for a fixed batch of one image", 2),
        (lambda plan: "four", "for a fixed batch of one image", 2),
        (lambda plan: "nan" if isinstance(plan["graph"], str) else None, "in fp32", 3),
    ],
)
def test_a_miscompiled_engine_gives_way_to_a_safer_build_once(
    cli, gpu, trt, bundles, spoils, compromise, builds
):
    use(bundles())
    trt.builds.clear()
    trt.spoils, bundle = spoils, bundles(precision="fp16")
    first, second = (cli("self-test", "--bundle", bundle, "--json") for _ in range(2))
    assert first.records[0]["backend"] == second.records[0]["backend"] == "tensorrt"
    assert f"so it is built again {compromise}" in first.err
    assert f"warning: the engine was built {compromise}" in second.err
    assert (trt.builds, gpu.live) == ([b"timed;", b"", b""][:builds], {})
    with start(bundle) as runner:
        assert len(runner.run(random_pixels(5))["experts"]) == 5


def test_auto_warns_when_it_gives_up_on_a_gpu(cli, trt, bundles):
    trt.spoil = "nan"
    result = cli("self-test", "--bundle", bundles(precision="fp16"), "--json")
    assert (result.records[0]["backend"], len(trt.builds)) == ("onnxruntime", 3)
    assert "warning: not using tensorrt: the new engine failed its self-test" in result.err


def test_int8_names_the_export_that_a_gpu_needs(cli, trt, bundles):
    cli("export", "engine", bundles(precision="int8")).refused("--precision fp16")
    said = cli("self-test", "--bundle", bundles(precision="int8")).err
    assert "(tensorrt, onnxruntime-cuda: the bundle is int8, which is for CPUs)" in said
    assert trt.builds == []


def test_an_old_tensorrt_is_named(cli, install, bundle):
    install("8.6.2")
    cli("export", "engine", bundle).refused("8.6.2 is too old", "10.3")


def test_a_cache_that_cannot_be_written_stops_an_export_but_not_a_stream(cli, trt, bundle, engine_cache):
    engine_cache.write_text("a file is in the way")
    cli("export", "engine", bundle).refused("MOTE_EDGE_CACHE")
    assert cli("self-test", "--bundle", bundle, "--json").records[0]["backend"] == "tensorrt"


def test_later_cache_folders_are_read_and_not_written(trt, bundles, engine_cache, tmp_path, monkeypatch):
    use(bundles())
    before = contents(engine_cache)
    monkeypatch.setenv("MOTE_EDGE_CACHE", f"{tmp_path / 'own'}:{engine_cache}")
    use(bundles())
    use(bundles(tasks=2))
    assert (len(trt.builds), contents(engine_cache), len(list(tmp_path.glob("own/*.engine")))) == (
        2,
        before,
        1,
    )


def test_the_cache_keeps_those_used_last_and_what_is_not_its_own(engine_cache):
    store, keys = cache.EngineCache(), [cache.key_of(str(index)) for index in range(cache.KEPT + 2)]
    for age, key in enumerate(keys[:-2]):
        os.utime(store.store(key, cache.ENGINE, b"plan"), (age, age))
    for name in ("mine.engine", f"{keys[0]}x.partial"):
        (engine_cache / name).touch()
        os.utime(engine_cache / name, (0, 0))
    store.load(keys[0], cache.ENGINE)
    for key in keys[-2:]:
        store.store(key, cache.ENGINE, b"plan")
    assert {path.name[:16] for path in engine_cache.iterdir()} == {keys[0], *keys[3:], "mine.engine"}


def test_a_failed_write_leaves_no_half_engine(engine_cache, monkeypatch):
    store, key = cache.EngineCache(), cache.key_of("a")
    path = store.store(key, cache.ENGINE, b"old")
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match="descriptor"):
        store.store(key, cache.ENGINE, b"new")
    assert contents(engine_cache) == {path.name: b"old"}


def test_info_reports_the_gpu(cli, trt):
    (machine,) = cli("info", "--json").records
    assert (
        machine["backends"]["tensorrt"]["detail"]
        == "TensorRT 10.3.0 on Orin (compute 8.7, 8 multiprocessors)"
    )


def test_the_engines_for_objects_are_built_ahead_and_find_the_same(cli, trt, finding_bundle):
    assert cli("export", "engine", finding_bundle, "--find").out.count("passed its self-test") == 5
    with Classifier(finding_bundle, backend="tensorrt") as classifier:
        assert labels_of(classifier.find(scene(CROWD, 9))) == ["blue", "blue", "green", "red", "red"]
    assert len(trt.builds) == 5
