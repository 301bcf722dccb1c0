"""A fleet learns from its devices."""

import shutil
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mote_edge import ModelFolder, MoteError, install
from mote_edge.first_bundle import ensure_bundle
from mote_edge.models.presets import PRESETS
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.package.taught_file import TaughtFile
from tests.conftest import ROOT, must
from tests.miniatures import contents, save_backbone
from tests.taught import answers, labels, opened, photos, same


def till(bundle, folder, **classes):
    """Teach a copy of a bundle, and give its taught file."""
    if not folder.exists():
        shutil.copytree(bundle, folder)
    with opened(folder) as classifier:
        for name, pictures in classes.items():
            classifier.teach(name, pictures)
    must("export", "taught", "--bundle", folder, "--out", out := folder.with_suffix(".taught"))
    return out


def photos_in(model):
    return {each.name: each.photos for task in ModelFolder(model).info().tasks for each in task.classes}


@pytest.fixture
def model(releases, tmp_path):
    return shutil.copytree(releases / "first-model", tmp_path / "model")


def test_two_tills_are_folded_in_and_nothing_counts_twice(cli, releases, model, tmp_path):
    first = till(releases / "first", tmp_path / "one", jam=photos("pink"), apple=photos("yellow", 5))
    second = till(releases / "first", tmp_path / "two", jam=photos("pink"), milk=photos("blue"))
    assert b"\xff\xd8\xff\xe0" not in first.read_bytes()
    out = cli("train", "merge", first, second, first, "--model", model).out
    assert "extended apple with 5 photos\nadded jam, milk with 12 photos\nleft out 6 photos" in out
    later = till(None, tmp_path / "one", jam=photos("cyan", 7))
    must("train", "merge", later, second, "--model", model, "--export", tmp_path / "fleet")
    assert photos_in(model) == {"apple": 11, "lime": 6, "jam": 13, "milk": 6}
    assert labels(tmp_path / "fleet", "yellow", "pink", "cyan", "blue") == ["apple", "jam", "jam", "milk"]
    must("install", tmp_path / "fleet", "--bundle", tmp_path / "one")
    assert same(answers(tmp_path / "one"), answers(tmp_path / "fleet"))


def test_a_merge_can_be_undone_and_done_again(releases, model, tmp_path):
    file = till(releases / "first", tmp_path / "one", apple=photos("yellow", 5))
    for command, apples in (
        (("merge", file), 11),
        (("undo",), 6),
        (("merge", file), 11),
        (("merge", file), 11),
    ):
        must("train", *command, "--model", model)
        assert photos_in(model)["apple"] == apples


def test_a_device_that_started_from_nothing_starts_a_model(blank, backbone, tmp_path):
    file = till(blank, tmp_path / "one", apple=photos("red"), milk=photos("blue"))
    must(
        "train",
        "merge",
        file,
        "--model",
        tmp_path / "new",
        "--backbone",
        backbone,
        "--export",
        tmp_path / "fleet",
    )
    assert same(answers(tmp_path / "fleet"), answers(tmp_path / "one"))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_taught_file_starts_a_model_or_a_bundle_with_its_own_preset(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_backbone(tmp_path / "vit", img_size=224, patch_size=14, depth=4)
    ensure_bundle(tmp_path / "one", preset, "vit")
    file = till(None, tmp_path / "one", apple=photos("red"), milk=photos("blue"))
    must("train", "merge", file, "--model", "model")
    assert Model.open(tmp_path / "model").recipe == PRESETS[preset].applied_to(Recipe())
    install(file, "two")
    assert same(answers(tmp_path / "two"), answers(tmp_path / "one"))


def test_tuna_aligns_its_head_to_merged_classes(tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "formats" / "2", tmp_path / "stored")
    file = till(stored / "tuna-bundle", tmp_path / "one", new=photos("cyan"))
    must("train", "merge", file, "--model", stored / "tuna-model", "--export", tmp_path / "fleet")
    assert labels(tmp_path / "fleet", "cyan") == ["new"]


def test_what_does_not_fit_is_refused(cli, releases, model, tmp_path):
    before, merge = contents(model), partial(cli, "train", "merge", "--model", model)
    good = till(releases / "first", tmp_path / "good", jam=photos("pink"))
    merge(good, till(releases / "other-size", tmp_path / "bad", jam=photos("cyan"))).refused(
        "bad.taught", "another backbone, size"
    )
    merge(model / "manifest.json").refused("not from `export taught`")
    merge(tmp_path / "none").refused("not a file")
    cli("export", "taught", "--bundle", releases / "first", "--out", tmp_path / "x").refused(
        "nothing has been taught"
    )
    cli("export", "taught", "--bundle", tmp_path / "good", "--out", tmp_path).refused("is a folder")
    assert contents(model) == before


@pytest.fixture(scope="module")
def taught_file(releases, tmp_path_factory):
    return till(releases / "first", tmp_path_factory.mktemp("till") / "one", jam=photos("pink"))


@settings(suppress_health_check=list(HealthCheck))
@given(st.one_of(st.integers(0, 600), st.integers(-1200, -1)), st.binary(max_size=6), st.booleans())
def test_a_damaged_file_is_refused_or_the_same(taught_file, at, damage, cut):
    data, damaged = taught_file.read_bytes(), taught_file.with_name("damaged")
    at %= len(data)
    damaged.write_bytes(data[:at] + damage + (b"" if cut else data[at + len(damage) :]))
    with suppress(MoteError):
        assert [e[:-1] for e in TaughtFile.read(damaged).lessons] == [
            e[:-1] for e in TaughtFile.read(taught_file).lessons
        ]
