"""Versions 1 to 4 of models and bundles, and 1 of the rest. The stored files must never be made again."""

import json
import shutil

import numpy as np
import pytest

from mote_edge import Classifier
from mote_edge.export.probes import probe_pixels
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.encoder.colours import ColourBins
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.migrations.manifests import present_model
from tests.conftest import ROOT, an_expert_for_every_task, must
from tests.deliveries import id_of
from tests.miniatures import manifest, picture, write_classes
from tests.shelves import product, shelf

FORMATS = ROOT / "tests" / "formats"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FORMATS / "2", tmp_path / "stored")


def top_of(folder, **settings):
    with Classifier(folder, **settings) as classifier:
        return {each.label: each.confidence for each in classifier.classify(FORMATS / "1" / "photo.png").top}


def stored_answer(prefix):
    version, _, name = prefix.partition("/")
    answer = json.loads((FORMATS / version / "answers.json").read_text())
    if version == "1":
        return {each["label"]: each["confidence"] for each in answer}
    return answer[f"{name}bundle"] if version == "2" else answer


def classes_in(tasks):
    return [(known["id"], known["name"]) for task in tasks for known in task["classes"]]


@pytest.mark.parametrize("prefix", ["1/", "2/", "2/tuna-", "3/"])
def test_bundles_answer_and_models_export_and_grow(tmp_path, prefix):
    model, expected = shutil.copytree(FORMATS / f"{prefix}model", tmp_path / "model"), stored_answer(prefix)
    before = manifest(model)
    assert top_of(FORMATS / f"{prefix}bundle") == pytest.approx(expected, abs=1e-3)
    must("export", "build", "--model", model, "--bundle", tmp_path / "again", "--precision", "fp32")
    again = top_of(tmp_path / "again")
    assert list(again) == list(expected)
    assert again == pytest.approx(expected, abs=0.1 if before["recipe"]["experts"] == "token" else 1e-3)
    assert manifest(model) == before

    must("train", "add", write_classes(tmp_path / "new", ["pink"]), "--model", model, "--epochs", 1)
    after = manifest(model)
    assert (after["version"], classes_in(after["tasks"][:-1])) == (5, classes_in(before["tasks"]))
    assert len(after["history"]) == len(before.get("history", ())) + 1
    assert (after["precision"], after["tasks"][-1]["shared_adapter"]) == (
        before.get("precision", "fp32"),
        before["tasks"][0].get("shared_adapter"),
    )


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_a_model_that_had_token_experts_goes_on_with_routed_ones(tmp_path, version):
    """It is exported over its old bundle, whose rule had every expert run."""
    stored = shutil.copytree(FORMATS / version, tmp_path / "stored")
    photos = shelf(tmp_path / "new", rose="pink")
    shelf(photos, seed=50, plum="pink")
    flags = ("--model", stored / "model", "--export", stored / "bundle", "--max-experts", 1, "--epochs", 1)
    with an_expert_for_every_task():
        must("train", "add", photos, *flags)
    bundle = Bundle.open(stored / "bundle")
    assert [task.name for task in bundle.tasks if task.adapter] == [bundle.tasks[-1].name]
    assert (bundle.routed, bundle.rule.routed) == (True, True)
    with Classifier(stored / "bundle") as classifier:
        assert classifier.classify(product("pink", 900)).top[0].label in ("rose", "plum")
        assert classifier.classify(picture("red")).label == "red"


@pytest.mark.parametrize("prefix", ["1/", "2/", "2/tuna-", "3/", "4/"])
def test_a_migrated_recipe_leaves_no_setting_to_todays_defaults(prefix):
    recipe = present_model(manifest(FORMATS / f"{prefix}model"))["recipe"]
    assert recipe == Recipe.from_json(recipe).to_json()


def test_every_stored_change_can_be_undone(stored):
    history = [change["action"] for change in manifest(stored / "model")["history"]]
    assert history == ["add", "add", "extend", "rename", "remove"]
    for _ in history[1:]:
        must("train", "undo", "--model", stored / "model")
    (task,) = Model.open(stored / "model").tasks
    assert [known.name for known in task.classes] == ["blue", "green", "red"]


def test_the_signed_update_takes_a_version_1_bundle_to_version_2(stored, tmp_path):
    device, key = shutil.copytree(FORMATS / "1" / "bundle", tmp_path / "device"), stored / "public.pem"
    must("install", stored / "from-1.update", "--bundle", device, "--trust", key)
    assert id_of(device) == id_of(stored / "bundle")
    assert top_of(device, trust=key) == pytest.approx(stored_answer("2/"), abs=1e-3)
    must("install", "--rollback", "--bundle", device)
    assert id_of(device) == id_of(FORMATS / "1" / "bundle")


def test_the_colours_are_those_that_stored_rows_were_made_from():
    rows = ColourBins(224, 384)(probe_pixels(224))
    assert rows @ np.cos(np.arange(384) / 7) == pytest.approx([-0.1898, -0.1157], abs=1e-3)


def test_version_4_with_a_cascade_a_routed_expert_a_layer_and_a_taught_file(tmp_path):
    stored = shutil.copytree(FORMATS / "4", tmp_path / "stored")
    expected = json.loads((stored / "answers.json").read_text())
    must("export", "build", "--model", stored / "model", "--bundle", tmp_path / "again")
    shutil.copytree(stored / "bundle" / ".taught", tmp_path / "again" / ".taught")
    for folder in (stored / "bundle", tmp_path / "again"):
        with Classifier(folder) as classifier:
            answer = classifier.classify(stored / "photo.png")
        assert {each.label: each.confidence for each in answer.top} == pytest.approx(expected, abs=1e-3)
        assert answer.experts == ("reds",)
    must("train", "merge", stored / "till.taught", "--model", stored / "model")
    assert [known.name for known in Model.open(stored / "model").tasks[-1].classes] == ["green"]
