"""A program written against a released function, class, argument, flag or route works in every later release.

The lists are here and in released_surface.toml. A release may add to its surface, and then adds to them.
Only public names are imported, so that a change inside the package never needs a change here.
"""

import csv
import inspect
import json
import re
import shutil
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from itertools import product
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import tomli
from prometheus_client.parser import text_string_to_metric_families

import mote_edge
from mote_edge import Candidate, Classifier, Features, Knowledge, ModelFolder, ModelInfo, Prediction, Report
from tests.conftest import ROOT, must, process
from tests.miniatures import COLOURS, picture, write_classes, write_photo
from tests.servers import HttpCamera, Running, eventually, get

RELEASED = tomli.loads(Path(__file__).with_name("released_surface.toml").read_text())
STORED = ROOT / "tests" / "formats" / "2"
TYPES = {"str": str, "int": int, "number": int | float, "bool": bool}

# fmt: off
SIGNATURES = {
    "ModelFolder": lambda folder="mote-model", *, preset=None, backbone=None, size=None, recipe=None,
        max_experts=None, epochs=None, seed=1993, device="auto", micro_batch=None: ...,
    "ModelFolder.add": lambda self, images, *, task=None, background=(): ...,
    "ModelFolder.extend": lambda self, images: ...,
    "ModelFolder.remove": lambda self, *classes, task=None: ...,
    "ModelFolder.rename": lambda self, old, new: ...,
    "ModelFolder.undo": lambda self: ...,
    "ModelFolder.purge": lambda self: ...,
    "ModelFolder.info": lambda self: ...,
    "ModelFolder.export": lambda self, bundle="mote-bundle", *, precision=None, sign=None: ...,
    "Classifier": lambda bundle="mote-bundle", *, backend="auto", threads=None, rule=None, threshold=None,
        only=None, exclude=(), watch=False, trust=None, on_event=None: ...,
    "Classifier.classify": lambda self, image, *, rgb=False: ...,
    "Classifier.close": lambda self: ...,
    "Candidate": lambda label, confidence: ...,
    "Prediction": lambda label, state, class_id, confidence, task, top, experts=(): ...,
    "pack_update": lambda old, new, out: ...,
    "install": lambda updates, bundle="mote-bundle", *, trust=None: ...,
    "rollback": lambda bundle="mote-bundle", *, trust=None: ...,
    "read_image": lambda path: ...,
}
# fmt: on


def check(value, *shapes, attributes=False):
    """Check that a value has at least the fields of these shapes, as JSON's keys or else as attributes."""

    def visit(value, shape, where):
        if isinstance(shape, list):
            assert isinstance(value, list | tuple), f"{where} is {value!r}"
            for each in value:
                visit(each, shape[0], f"{where}[]")
        elif isinstance(shape, dict) and "*" in shape:
            for key, each in value.items():
                visit(each, shape["*"], f"{where}.{key}")
        elif isinstance(shape, dict):
            assert isinstance(value, Mapping) != attributes, f"{where} is {value!r}"
            for key, inner in shape.items():
                assert hasattr(value, key) if attributes else key in value, f"{where}.{key} is gone"
                visit(getattr(value, key) if attributes else value[key], inner, f"{where}.{key}")
        elif value is None:
            assert shape.endswith("?"), f"{where} is null"
        elif (name := shape.rstrip("?")) in TYPES:
            assert isinstance(value, TYPES[name]), f"{where} is {value!r}, and was {name}"
        else:
            visit(value, RELEASED["shapes"][name], where)

    for shape in shapes:
        visit(value, shape, shape)


def check_columns(file, name):
    """Check that the released columns still come first, and give the others."""
    released = RELEASED["columns"][name].split()
    header = next(csv.reader(Path(file).read_text(encoding="utf-8-sig").splitlines()))
    assert header[: len(released)] == released
    return header[len(released) :]


def released_command(command):
    """Give a command's samples by flag, and its defaults, with those that it shares."""
    own = RELEASED["commands"][command]
    tables = [*(RELEASED["flags"][name] for name in own.get("shares", ())), own]
    flags = {key: samples for table in tables for key, samples in table.items() if key.startswith("--")}
    return flags, {flag: value for table in tables for flag, value in table.get("defaults", {}).items()}


def described(flag, manual):
    """Give a flag's entry in a command's help, on one line."""
    entries = (" ".join(entry.split()) for entry in re.split(r"\n(?=  -|\S)", manual))
    return next((entry for entry in entries if re.match(rf"(-\S+( \S+)?, )*{flag}(?![\w-])", entry)), "")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def expertless(tmp_path_factory, backbone):
    """Bundles of red, and of red and green. A task of one class has no expert."""
    folder = tmp_path_factory.mktemp("expertless")
    model = ModelFolder(folder / "model", backbone=backbone)
    for colour in ("red", "green"):
        model.add(write_classes(folder / f"{colour}-photos", [colour]))
        model.export(folder / colour)
    return folder / "red", folder / "green"


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_takes_its_arguments_and_flags(cli, command):
    flags, defaults = released_command(command)
    arguments = RELEASED["commands"][command].get("arguments", "").split("|")
    lines = arguments + [
        " ".join([arguments[0], *(f"{flag} {sample}" for sample in samples.split("|"))])
        for flag, samples in flags.items()
    ]
    for line in lines:
        # An unknown flag keeps the command from running. If the error names no more, all else has parsed.
        result = cli(*command.split(), *line.split(), "--unknown")
        assert result.status == 2
        assert re.search(r"arguments: --unknown(?! )", result.err), f"{command} {line}: {result.err}"
    manual = cli(*command.split(), "--help")
    assert manual.status == 0
    for flag, default in defaults.items():
        entry = described(flag, manual.out).replace("- ", "-")  # a line may break after a hyphen
        assert re.search(rf"[ (]{re.escape(default)}(?![\w-]|\.\d)", entry), f"{flag}'s default was {default}"


def test_the_version_and_the_published_settings(cli):
    assert re.match(r"mote-edge \d+\.\d+", cli("--version").out)
    assert set(RELEASED["names"]["settings"].split()) <= set(cli("experiment", "list").out.split())


@pytest.mark.parametrize("rule", RELEASED["names"]["rules"].split())
def test_a_rule_can_be_exported(rule):
    must("export", "build", "--model", shutil.copytree(STORED / "tuna-model", "model"), "--rule", rule)


def test_the_commands_of_a_checkout(bundle):
    manual = process("-m", "export", "build", "--help", cwd=ROOT).out
    assert [flag for flag in released_command("export build")[0] if not described(flag, manual)] == []
    photos = write_classes(Path.cwd(), ["red"]) / "red"
    flags = ("--source", photos, "--bundle", bundle, "--json", "--steady", 0)
    records = process(Path("runtime", "run_stream.py"), *flags, cwd=ROOT).records
    check(records[0], "origin", "file", "answer", "ranking")
    first = next(record for record in records if record.get("event") == "label_changed")
    check(first, "event", "origin", "file", "answer")
    assert first["previous"] is None


def test_the_json_of_a_device(cli, bundle, expertless):
    def printed(*arguments):
        (record,) = cli(*arguments, "--json").records
        return record

    check(printed("install", expertless[0]), "install")
    check(printed("install", bundle), "install")
    check(printed("self-test"), "self-test")
    check(printed("info"), "info")
    record = printed("classify", write_photo(Path("red.png"), picture("red")))
    check(record, "file", "answer", "ranking")
    assert (record["state"], record["top"][0]["label"]) == ("known", "red")
    timing = printed("bench", "--out", "timed")
    check(timing, "bench")
    assert (timing["path"], timing["frames"]) == ("mote-bundle", 50)
    assert json.loads(Path("timed", "bench.json").read_text()) == [timing]
    check(printed("install", "--rollback"), "install")


def test_the_json_of_eval(cli, expertless):
    write_photo(Path("photos", "red", "mistaken.png"), picture("green"))  # right only while red is alone
    for (old, new), lists in ((expertless, ("worse", "added")), (expertless[::-1], ("better", "removed"))):
        (result,) = cli("eval", "photos", "--bundle", new, "--against", old, "--json").records
        check(result, "eval")
        check(result["against"], "against")
        assert (result["threshold"], list(result["per_class"])) == (0.3, ["red"])
        assert all(result["against"][name] for name in lists)


def test_the_results_of_an_experiment(cli, dataset, backbone):
    flags = ("--data", dataset, "--tasks", 2, "--backbone", backbone, "--epochs", 1)
    (results,) = cli("experiment", "run", *flags, "--published", "a", "--guessed", "b", "--json").records
    check(results, "experiment")
    assert {"class-means", "mote", "mote-filter"} <= {row["name"] for row in results["rows"]}
    out = Path("mote-experiment")
    assert json.loads((out / "results.json").read_text()) == results
    later = check_columns(out / "results.csv", "experiment")
    assert {f"avg_after_{dataset.name}", "accuracy_1", "accuracy_2"} <= set(later)
    assert (out / "report.html").is_file()
    assert len(ModelFolder(out / "seed-1993" / "mote" / "model").info().tasks) == 2
    with np.load(out / "seed-1993" / "mote" / "test-1.npz") as arrays:
        assert {"class_tokens", "patch_mean", "experts", "counts"} <= set(arrays)
    Path("mine.py").write_text("def rule(seen, known): return seen.experts[:, 0] @ known.prototypes.T")
    (scored,) = cli("experiment", "score", "--rule", "mine.py:rule", "--json").records
    check(scored, "experiment")
    assert scored["rows"]


@pytest.fixture
def live(expertless):
    """A camera that shows red, and a stream of it that watches mote-bundle."""
    camera = HttpCamera(lambda _: picture("red"))
    shutil.copytree(expertless[0], "mote-bundle")
    flags = ("--watch", "--skip-still", "--frozen-after", 0, "--steady", 0, "--http", 0)
    stream = Running("--source", camera.url, *flags, "--jsonl", "log.jsonl", "--csv", "log.csv")
    yield camera, stream
    camera.close()
    stream.stop()


def test_the_records_events_and_routes_of_a_stream(live, expertless):
    def seen(event, *shapes, having="time"):
        """Wait for a record, whatever came before it. A frame's has no event."""

        def matches():
            return [each for each in stream.records if each.get("event") == event and each.get(having)]

        record = eventually(matches, lambda: f"{event} with {having}: {stream.messages}")[0]
        check(record, *(("event", event) if event else ()), *shapes)

    def asked(route, status=200):
        reply = get(stream.page + route)
        assert reply[0] == status, route
        return reply[1].decode()

    camera, stream = live
    stream.next(event="label_changed")
    check(json.loads(asked("current")), "current", "answer")
    assert json.loads(asked(f"current?source={camera.url}"))["source"] == camera.url
    asked("current?source=absent", 404)
    check(json.loads(asked("current?source=")), "current")
    check(json.loads(asked("healthz")), "healthz")
    assert "<title" in asked("")
    with closing(HTTPConnection(urlsplit(stream.page).netloc)) as connection:
        connection.request("HEAD", "/current")
        assert connection.getresponse().getheader("Content-Type") == "application/json"
    seen(None, "origin", "answer", "ranking", "still", having="still")

    # An output counts as restored after five seconds, which pass while the rest is tried.
    Path("folder").mkdir()
    Path("link").symlink_to("folder")
    Path("link").replace("log.jsonl")
    seen("output_failed")
    Path("log.jsonl").unlink()
    mote_edge.install(expertless[1])
    seen("model_updated")
    camera.show = lambda _: picture("green")
    seen("label_changed", "origin", "answer", having="previous")
    camera.plugged = False
    seen("source_lost")
    eventually(lambda: json.loads(asked("current"))["state"] == "lost")
    check(json.loads(asked("healthz", 503)), "healthz")
    camera.plugged = True
    seen("source_restored")
    Path("mote-bundle", "manifest.json").write_text("{}")
    seen("model_rejected")
    seen("output_restored")

    families = text_string_to_metric_families(asked("metrics"))
    series = {sample.name: set(sample.labels) for family in families for sample in family.samples}
    for name, labels in RELEASED["metrics"].items():
        assert set(labels.split()) <= series[name], name
    check_columns("log.csv", "stream")


def test_the_public_names():
    others = {"Features", "Knowledge", "ModelInfo", "MoteError", "Report"}
    assert {name for name in SIGNATURES if "." not in name} | others <= set(mote_edge.__all__)
    with pytest.raises(mote_edge.MoteError):
        Classifier("absent")


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_takes_its_arguments(name):
    now = dict(inspect.signature(attrgetter(name)(mote_edge)).parameters)
    order = list(now)
    for place, was in enumerate(inspect.signature(SIGNATURES[name]).parameters.values()):
        assert was.name in now
        argument = now.pop(was.name)
        if was.kind == was.KEYWORD_ONLY:
            assert argument.kind in (was.KEYWORD_ONLY, was.POSITIONAL_OR_KEYWORD), was.name
        else:
            assert (argument.kind, order.index(was.name)) == (was.kind, place), was.name
        assert was.default in (was.empty, argument.default), was.name
    for added in now.values():
        assert added.default is not added.empty or added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)


def test_what_the_functions_give(cli, backbone):
    random = np.random.default_rng(0)
    for colour, index in product(("red", "green"), range(30)):  # unlike enough for some to be held out
        blocks = random.normal(COLOURS[colour], 50, (4, 4, 3)).clip(0, 255).astype(np.uint8)
        write_photo(Path("first", colour, f"{index}.png"), blocks.repeat(10, 0).repeat(10, 1))
    model = ModelFolder(backbone=backbone, epochs=1)
    reports = [model.add("first")]
    first = model.export()
    shutil.copytree(Path("first", "red"), Path("second", "twin"))
    reports += [model.add("second"), model.extend(write_classes(Path("more"), ["green"], seed=70))]
    for report in reports:
        assert isinstance(report, Report)
        check(report, "report", attributes=True)
    assert reports[0].per_class
    assert "red" in reports[1].confusions["twin"]
    model.rename("green", "lime")
    model.remove("twin")
    assert isinstance(model.info(), ModelInfo)
    check(model.info(), "model", attributes=True)
    (info,) = cli("info", "--model", "--json").records
    check(info, "model")
    assert [change["action"] for change in info["history"]] == ["add", "add", "extend", "rename", "remove"]
    assert (info["removed"], info["tasks"][0]["classes"][0]["former_names"]) == (["twin"], ["green"])

    second = model.export("second-bundle")
    assert mote_edge.pack_update("mote-bundle", "second-bundle", "update") == Path("update").stat().st_size
    events, image = [], mote_edge.read_image(write_photo(Path("red.png"), picture("red")))
    assert image.dtype == np.uint8
    assert np.array_equal(image, picture("red"))
    with Classifier(backend="onnxruntime", watch=True, on_event=events.append) as classifier:
        assert (classifier.labels, classifier.bundle_id) == (("green", "red"), first)
        assert classifier.backend == "onnxruntime"
        assert mote_edge.install("update") == second
        prediction = eventually(lambda: (answer := classifier.classify(image)) and events and answer)
    check(events[0], "event", "model_updated")
    check(prediction, "answer", "ranking", attributes=True)
    assert isinstance(prediction, Prediction)
    assert isinstance(prediction.top[0], Candidate)
    assert mote_edge.rollback() == first


@pytest.mark.parametrize(
    ("kind", "width", "blocks", "owner", "own", "experts"),
    [
        ("default", 32, 4, [0, 0, 1, 1, 2, 2], 3, 3),
        ("tuna", 16, 2, [0, 0, 0, 1, 1], 2, 3),  # its backbone has two blocks in all
        ("expertless", 64, 4, [-1, -1], 1, 1),
    ],
)
def test_what_a_rule_of_your_own_is_given(bundle, expertless, kind, width, blocks, owner, own, experts):
    def rule(features, knowledge):
        given.append((features, knowledge))
        return features.class_token @ knowledge.frozen_prototypes.T

    given, classes = [], len(owner)
    folder = {"default": bundle, "tuna": STORED / "tuna-bundle", "expertless": expertless[1]}[kind]
    with Classifier(folder, rule=rule) as classifier:
        classifier.classify(picture("red"))
        labels = classifier.labels
    features, knowledge = given[-1]
    assert isinstance(features, Features)
    assert isinstance(knowledge, Knowledge)
    assert features.class_token.shape == features.patch_mean.shape == (1, width)
    assert features.class_tokens.shape == (1, blocks, width)
    assert features.wide.shape == (1, (blocks + 1) * width)
    assert features.descriptor.shape == (1, {"default": 4, "tuna": 3, "expertless": 5}[kind] * width)
    assert features.experts.shape == (1, experts, width)
    assert features.class_token == pytest.approx(features.class_tokens[:, -1])
    parts = np.concatenate([features.class_tokens[0], features.patch_mean])
    assert features.wide[0] == pytest.approx((parts.T / np.linalg.norm(parts, axis=1)).T.ravel(), abs=1e-5)
    assert knowledge.labels == list(labels)
    assert (knowledge.background.dtype, knowledge.background.shape) == (bool, (classes,))
    assert knowledge.prototypes.shape == knowledge.frozen_prototypes.shape == (classes, width)
    assert (knowledge.owner.dtype.kind, knowledge.owner.tolist(), knowledge.experts) == ("i", owner, own)
    if kind == "tuna":
        assert knowledge.head.shape == (classes, width)
    else:
        assert knowledge.head is None
    if kind == "expertless":
        assert features.experts[:, 0] == pytest.approx(features.class_token, abs=1e-4)
        assert knowledge.prototypes == pytest.approx(knowledge.frozen_prototypes, abs=1e-4)
