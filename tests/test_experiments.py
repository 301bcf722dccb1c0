import csv
import json
import pickle
import shutil
import textwrap
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pytest

from mote_edge import Classifier, read_image
from mote_edge.cli import experiment
from mote_edge.cli.settings_file import apply_settings
from mote_edge.models.store.model import Model
from mote_edge.runtime.data.folders import find_classes
from mote_edge.train.experiments import running
from mote_edge.train.experiments.folder import RunFolder
from mote_edge.train.experiments.protocol import Dataset, cut_into_stages, read_datasets
from mote_edge.train.experiments.saved import SavedRun
from mote_edge.train.experiments.scoring import forgetting
from mote_edge.train.experiments.settings import METHODS, PUBLISHED, Protocol
from tests.conftest import must
from tests.miniatures import COLOURS, contents, save_backbone, write_photo

NAMES = ["=SUM(A1)", "<b>x", "$a_$", "_d", "e", "f"]
RECIPE = ("--epochs", 4, "--learning-rate", 2, "--batch-size", 4, "--weight-decay", 0, "--device", "cpu")
GENTLE = ("--learning-rate", 0.05)  # MoTE's head starts at scale 1, so it alone needs the high rate to move


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    """Classes that overlap, so that rules make mistakes, and different ones."""
    folder, random = tmp_path_factory.mktemp("data") / "hard", np.random.default_rng(0)
    for split in ("train", "test"):
        for name, colour in zip(NAMES, COLOURS.values(), strict=True):
            for index in range(8):
                blocks = random.normal(colour, 85) + random.normal(0, 60, (4, 4, 3))
                image = np.clip(blocks.repeat(10, 0).repeat(10, 1), 0, 255).astype(np.uint8)
                write_photo(folder / split / name / f"{index}.png", image)
    return folder


@pytest.fixture(scope="module")
def flags(hard, backbone):
    return ("--data", hard, "--increment", 2, "--backbone", backbone, "--projection", 200, *RECIPE)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, flags):
    out = tmp_path_factory.mktemp("experiment")
    motes = [name for name in METHODS if name.startswith("mote")]
    must("experiment", "run", *flags, "--out", out, "--methods", *motes, "--limits", 1, 2, 3)
    must("experiment", "run", *flags, *GENTLE, "--out", out, "--methods", *sorted(set(METHODS) - set(motes)))
    return out


@pytest.fixture(autouse=True)
def _no_more_charts(monkeypatch):
    """They take most of a small experiment's time. `finished`, which is made first, has the real ones."""
    monkeypatch.setattr("mote_edge.train.experiments.report.chart", lambda *_: "")


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def rows(out):
    return {row["name"]: row for row in json.loads((out / "results.json").read_bytes())["rows"]}


def deployed_accuracy(bundle, hard, **options):
    with Classifier(bundle, **options) as classifier:
        photos = [(name, path) for name in classifier.labels for path in find_classes(hard / "test")[name]]
        return np.mean([classifier.classify(path).top[0].label == name for name, path in photos])


@pytest.mark.parametrize(
    ("row", "export"),
    [
        ("mote", ()),
        ("mote-average", ("--rule", "mote-average")),
        ("mote-scs", ("--rule", "mote-scs")),
        ("mote-gamma-2", ("--gamma", 2)),
        ("mote-sequential", ()),
        ("tuna", ()),
        ("tuna-select", ("--rule", "tuna-select")),
        ("joint", ("--rule", "tuna-select")),
        ("class-means", ("--rule", "class-means")),
        ("default", ()),
        ("default-untrained", ()),
    ],
)
def test_a_row_is_what_its_exported_model_scores(finished, hard, tmp_path, row, export):
    result = rows(finished)[row]
    model = finished / "seed-1993" / result["run"] / "model"
    for tasks in (1,) if row == "joint" else (2, 3):
        must("export", "build", "--model", model, "--bundle", tmp_path / "bundle", "--tasks", tasks, *export)
        expected = result["seeds"][0]["accuracy"][-1 if row == "joint" else tasks - 1]
        assert 0.2 < expected < 1
        assert deployed_accuracy(tmp_path / "bundle", hard) == pytest.approx(expected)


@pytest.mark.parametrize("limit", [1, 2])
def test_a_limit_row_is_what_max_experts_trains(finished, hard, backbone, tmp_path, limit):
    recipe = ("--recipe", "mote-paper", "--max-experts", limit, "--backbone", backbone, *RECIPE)
    must("train", "sequence", hard / "train", "--tasks", 3, "--model", tmp_path / "model", *recipe)
    model = Model.open(tmp_path / "model")
    trained, saved = (
        model.class_statistics(model.tasks),
        SavedRun(RunFolder(finished, 1993, "mote")).class_statistics(3, limit),
    )
    np.testing.assert_allclose(saved.prototypes, trained.prototypes, atol=1e-4)
    assert saved.owner.tolist() == trained.owner.tolist() == [0, 0, *[1 if limit > 1 else -1] * 2, -1, -1]
    must("export", "build", "--model", model.folder, "--bundle", tmp_path / "bundle")
    row = rows(finished)[f"mote-limit-{limit}"]
    assert deployed_accuracy(tmp_path / "bundle", hard) == pytest.approx(row["last"]["mean"])
    assert row["adapters"] == limit


def test_the_figures_follow_from_the_matrix(finished):
    every = rows(finished)
    for name, row in every.items():
        (seed,) = row["seeds"]
        assert seed["last"] == pytest.approx(np.mean(seed["matrix"][-1]))
        assert seed["last"] <= seed["task_identification"]
        assert seed["ms_per_image"] > 0
        if name != "joint":
            assert seed["avg"] == pytest.approx(np.mean([np.mean(line) for line in seed["matrix"]]))
    told_apart = (
        "class-means",
        "mote",
        "mote-average",
        "mote-scs",
        "mote-sequential",
        "mote-limit-1",
        "tuna",
    )
    assert len({str(every[name]["seeds"][0]["matrix"]) for name in told_apart}) == len(told_apart)
    assert every["joint"]["avg"] is None
    assert every["ridge"]["last"]["mean"] > 0.4
    assert np.all(np.array(every["mote-average"]["seeds"][0]["firing"]) == 1)
    np.testing.assert_allclose(np.sum(every["tuna"]["seeds"][0]["firing"], axis=1), 1)
    one = 5 * (2 * 64 * 16 + 16 + 64)
    costs = {name: (row["trainable_parameters"], row["adapter_bytes"]) for name, row in every.items()}
    assert [costs[name] for name in ("class-means", "finetune", "tuna")] == [
        (0, 0),
        (one, 4 * one),
        (one, 16 * one),
    ]
    assert every["mote"]["class_bytes"] == 6 * 64 * 4


def test_forgetting_is_the_fall_from_each_tasks_best():
    assert forgetting([[0.8], [0.9, 0.7], [0.6, 0.75, 0.5]]) == pytest.approx((0.3 - 0.05) / 2)


def test_the_report_needs_nothing_else_and_names_stay_text(finished):
    page = (finished / "report.html").read_text()
    assert page.count("<img") == page.count('src="data:image/svg+xml') > 10
    assert "://" not in page
    for section in (
        "Accuracy after each",
        "Task by task",
        "experts fire",
        "Adapter limits",
        "t-SNE",
        "#4 filter",
    ):
        assert section in page


def test_a_stopped_experiment_goes_on_to_the_same_results(finished, flags, tmp_path, monkeypatch, cli):
    command, calls = (
        ("experiment", "run", *flags, *GENTLE, "--out", tmp_path / "out", "--methods", "tuna"),
        [],
    )

    add = running.Trainer.add

    def stop_once(*arguments):
        calls.append("add")
        if len(calls) == 2:
            raise KeyboardInterrupt
        return add(*arguments)

    monkeypatch.setattr(running.Trainer, "add", stop_once)
    assert cli(*command).status == 130
    assert cli(*command).status == 0
    assert calls == ["add"] * 4
    assert (
        rows(tmp_path / "out")["tuna"]["seeds"][0]["matrix"] == rows(finished)["tuna"]["seeds"][0]["matrix"]
    )
    theirs, ours = (contents(out / "seed-1993" / "tuna") for out in (finished, tmp_path / "out"))
    assert {
        name: ours[name] == theirs[name] for name in ours if name.endswith(".npz") and "/" not in name
    } == dict.fromkeys([f"{kind}-{stage}.npz" for kind in ("head", "test") for stage in (1, 2, 3)], True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("--increment", 3), "increment 2, not 3"),
        (("--epochs", 3), "epochs 4, not 3"),
        (("--epochs", 3, "--seeds", 7), "epochs 4, not 3"),
        (("--methods", "ridge", "--projection", 9, "--seeds", 7), "projection 200, not 9"),
    ],
)
def test_other_settings_are_not_mixed_in(copy, flags, cli, change, cause):
    before = contents(copy)
    cli("experiment", "run", *flags, "--out", copy, "--methods", "mote", *change).refused(cause, "--out")
    assert contents(copy) == before


def test_the_backbone_is_known_by_its_weights(copy, flags, backbone, tmp_path, cli):
    command = ("experiment", "run", *flags, "--out", copy, "--methods", "class-means", "--backbone")
    cli(*command, save_backbone(tmp_path / "other", seed=1)).refused("backbone weights")
    assert cli(*command, shutil.copytree(backbone, tmp_path / "moved"), "--size", 32).status == 0


def test_a_deleted_file_is_made_again(copy, flags):
    lost = copy / "seed-1993" / "mote" / "test-2.npz"
    before = lost.read_bytes()
    lost.unlink()
    must("experiment", "run", *flags, "--out", copy, "--methods", "mote")
    assert lost.read_bytes() == before


def test_a_named_rule_is_scored_on_the_runs_that_it_suits(copy, cli):
    (results,) = cli("experiment", "score", "--out", copy, "--gamma", 2, "--json").records
    scored = {row["run"]: row["seeds"][0]["matrix"] for row in results["rows"]}
    assert list(scored) == ["mote", "mote-sequential"]
    assert scored["mote"] == rows(copy)["mote-gamma-2"]["seeds"][0]["matrix"]


def test_seeds_and_data_sets_in_turn(hard, dataset, backbone, tmp_path, cli):
    second = shutil.copytree(dataset, tmp_path / "second")
    settings = tmp_path / "settings.toml"
    text = f"data = ['{hard}', '{second}']\nincrement = 1\nseeds = [1, 2]\npublished = ['<i>9']\n"
    settings.write_text(text, encoding="utf-8-sig", newline="\r\n")
    flags = (
        "--tasks",
        2,
        "--methods",
        "class-means",
        "--backbone",
        backbone,
        "--out",
        tmp_path / "out",
        "--json",
    )
    (results,) = cli("experiment", "run", settings, *flags).records
    (row,) = results["rows"]
    accuracy = np.array([seed["accuracy"] for seed in row["seeds"]])
    assert accuracy.shape == (2, 4)
    assert row["seeds"][0]["matrix"] != row["seeds"][1]["matrix"]
    assert row["avg"]["deviation"] == pytest.approx(accuracy.mean(axis=1).std(ddof=1))
    after = {name: spread["mean"] for name, spread in row["avg_after"].items()}
    assert after == pytest.approx({"hard": accuracy[:, :2].mean(), "second": accuracy.mean()})
    assert "&lt;i&gt;9" in (tmp_path / "out" / "report.html").read_text()


def test_a_users_rule_scores_the_same_here_and_in_a_classifier(copy, hard, tmp_path, cli):
    source = """
        def first_expert(features, knowledge):
            lengths = (knowledge.prototypes**2).sum(axis=1) ** 0.5
            return features.experts[:, 0] @ knowledge.prototypes.T / lengths
    """
    (file := tmp_path / "=mine.py").write_text(textwrap.dedent(source))
    command = ("experiment", "score", "--out", copy, "--method", "mote", "--json", "--rule")
    (row,) = cli(*command, f"{file}:first_expert").records[0]["rows"]
    must("export", "build", "--model", copy / "seed-1993/mote/model", "--bundle", tmp_path / "bundle")
    exec(file.read_text(), names := {})
    accuracy = deployed_accuracy(tmp_path / "bundle", hard, rule=names["first_expert"])
    assert accuracy == pytest.approx(row["last"]["mean"])
    with (copy / "results.csv").open(encoding="utf-8-sig") as table:
        line = list(csv.DictReader(table))[-1]
    assert (line["row"], float(line["last"])) == ("'=mine.py:first_expert on mote", pytest.approx(accuracy))


@pytest.mark.parametrize(
    ("source", "rule", "cause"),
    [
        ("def f(a, b):\n    return 1 / 0", "{}:f", "line 2: ZeroDivisionError"),
        ("def f(a, b):\n    return a.class_token", "{}:f", "of shape (16, 2)"),
        ("def f(:", "{}:f", "SyntaxError"),
        ("", "{}:f", "no function f"),
        ("", "{}", "FILE.py:FUNCTION"),
        ("", "best", 'no rule "best"'),
        ("", "tuna", "no universal adapter"),
    ],
)
def test_rules_that_cannot_be_scored(finished, tmp_path, cli, source, rule, cause):
    (tmp_path / "rule.py").write_text(source)
    rule = rule.format(tmp_path / "rule.py")
    cli("experiment", "score", "--out", finished, "--method", "mote", "--rule", rule).refused(cause)


def test_experiments_that_cannot_start(hard, flags, tmp_path, cli):
    out = ("--out", tmp_path / "out")
    cli("experiment", "run", *out).refused("--data")
    cli("experiment", "run", hard, *out).refused(f"--data {hard}")
    cli("experiment", "run", "--data", hard, *out).refused("--increment")
    cli("experiment", "run", "--data", hard / "train", "--tasks", 2, *out).refused("no test photo")
    cli("experiment", "run", *flags, "--base", 7, *out).refused("6 classes")
    cli("experiment", "run", *flags, "--out", hard).refused("other files")
    cli("experiment", "score", "--rule", "mote", *out).refused("no finished run")
    cli("experiment", "run", *flags, "--size", 33, *out).refused("--size 33")
    assert cli("experiment", "run", *flags, "--methods", "class-means", *out).status == 0


@pytest.mark.parametrize(
    ("cut", "sizes"),
    [
        ({"increment": 10}, [10] * 10),
        ({"base": 50, "increment": 10}, [50, *[10] * 5]),
        ({"increment": 40}, [40, 40, 20]),
        ({"tasks": 3}, [34, 33, 33]),
    ],
)
def test_the_published_order(cut, sizes):
    classes = {f"{index:03}": [] for index in range(100)}
    stages = cut_into_stages([Dataset("d", classes, classes)], Protocol(("d",), **cut), 1993)
    assert [len(stage.train) for stage in stages] == sizes
    assert list(map(int, stages[0].train))[:5] == [68, 56, 78, 8, 23]


def test_cifar100_through_torchvision(tmp_path, monkeypatch):
    """An archive of the real layout; only its checksums are waived."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
    (folder := Path("data/cifar-100-python")).mkdir(parents=True)
    red_then_blue = np.repeat(np.array([[200, 0, 0], [0, 0, 200]], np.uint8), 1024, axis=1)
    for split in ("train", "test"):
        (folder / split).write_bytes(pickle.dumps({"data": red_then_blue, "fine_labels": [0, 1]}))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": ["apple", "whale"]}))
    (dataset,) = read_datasets(Protocol(("torchvision:cifar100",), increment=1))
    colours = {name: read_image(photos[0].path)[0, 0].tolist() for name, photos in dataset.test.items()}
    assert colours == {"apple": [0, 0, 200], "whale": [200, 0, 0]}


def test_every_published_setting_reads_as_flags(cli):
    parser, files = ArgumentParser("experiment"), sorted(PUBLISHED.glob("*.toml"))
    experiment.configure(parser)
    listing = cli("experiment", "list").out
    assert len(files) > 30
    for file in files:
        arguments = parser.parse_args(["run"])
        arguments.words = ["run"]
        apply_settings(file, arguments.run.args[0], arguments, experiment.LISTS)
        assert (arguments.backbone, arguments.size) == ("vit_base_patch16_224.augreg_in21k", 224)
        assert all([arguments.data, arguments.increment, arguments.guessed, file.stem in listing])
