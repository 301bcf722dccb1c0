"""The OpenVINO backend, and `auto`'s race between it and ONNX Runtime."""

import pytest

from mote_edge import Classifier
from mote_edge.runtime.encoder.backends import race
from mote_edge.runtime.encoder.backends.openvino_runner import OpenVinoRunner
from mote_edge.runtime.encoder.backends.race import WORTH_A_RACE_S
from tests.conftest import process, without
from tests.miniatures import picture


@pytest.mark.parametrize("kind", ["routed", "full"])
def test_it_answers_as_onnx_runtime_does(bundles, kind):
    answers = []
    for backend in ("onnxruntime", "openvino"):
        with Classifier(bundles(kind), backend=backend) as classifier:
            tops = [classifier.classify(picture(colour)).top for colour in ("red", "cyan")]
            answers.append([each.confidence for top in tops for each in top])
    assert answers[1] == pytest.approx(answers[0], abs=1e-3)


def test_its_telemetry_is_never_loaded():
    code = (
        "import sys; from mote_edge.runtime.encoder.backends.openvino_runner import require; require().Core()"
    )
    result = process("-c", code + "; print([name for name in sys.modules if 'telemetry' in name])")
    assert result.out == "[]\n"


def test_without_it_the_extra_is_named(bundle):
    command = ("self-test", "--bundle", bundle, "--backend", "openvino")
    process(*without("openvino"), *command).refused("`openvino` extra")


@pytest.fixture
def times(monkeypatch):
    """The seconds that ONNX Runtime and OpenVINO seem to take."""
    seconds, real = [], race.best_times
    monkeypatch.setattr(race, "WORTH_A_RACE_S", WORTH_A_RACE_S)
    monkeypatch.setattr(race, "best_times", lambda *given: seconds[: len(real(*given))])
    return seconds


def chosen(cli, bundle):
    return cli("self-test", "--bundle", bundle, "--json").records[0]["backend"]


@pytest.mark.parametrize(
    ("seconds", "winner"),
    [([0.1, 0.08], "openvino"), ([0.1, 0.099], "onnxruntime"), ([0.001, 0.0001], "onnxruntime")],
)
def test_auto_takes_the_clearly_faster(cli, bundle, times, seconds, winner):
    times[:] = seconds
    assert chosen(cli, bundle) == winner


def test_a_race_is_run_once_for_a_backbone_and_never_in_int8(cli, bundles, times):
    folders = bundles(tasks=2), bundles(), bundles(precision="int8")
    times[:] = 0.1, 0.05
    assert chosen(cli, folders[0]) == "openvino"
    assert chosen(cli, folders[2]) == "onnxruntime"
    times.reverse()
    assert chosen(cli, folders[1]) == "openvino"


@pytest.mark.parametrize("won_before", [False, True])
def test_the_faster_is_passed_over_if_it_fails_the_self_test(cli, bundle, times, monkeypatch, won_before):
    times[:], run = (0.1, 0.05), OpenVinoRunner.run
    if won_before:
        assert chosen(cli, bundle) == "openvino"
    monkeypatch.setattr(OpenVinoRunner, "run", lambda self, pixels: run(self, 255 - pixels))
    result = cli("self-test", "--bundle", bundle, "--json")
    assert (result.records[0]["backend"], "failed its self-test" in result.err) == ("onnxruntime", True)


def test_int8_is_warned_of(cli, bundles):
    result = cli("self-test", "--bundle", bundles(precision="int8"), "--backend", "openvino")
    assert (result.status, "slower on an int8 bundle" in result.err) == (0, True)
