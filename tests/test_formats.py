"""Versions 2 to 4 of models and bundles, and 1 of the rest. The stored files must never be made again."""

import json
import shutil

import numpy as np
import pytest

from mote_edge import Classifier
from mote_edge.export.probes import probe_pixels
from mote_edge.models.backbone.colours import ColourBins
from mote_edge.models.store.model import Model
from tests.conftest import ROOT, must
from tests.deliveries import id_of
from tests.miniatures import manifest, write_classes

FORMATS = ROOT / "tests" / "formats"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FORMATS / "2", tmp_path / "stored")


def answers_as_stored(folder, name, **settings):
    expected = json.loads((FORMATS / "2" / "answers.json").read_text())[name]
    with Classifier(folder, **settings) as classifier:
        top = classifier.classify(FORMATS / "1" / "photo.png").top
    assert {each.label: each.confidence for each in top} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("prefix", ["", "tuna-"])
def test_bundles_answer_and_models_export_and_grow(stored, tmp_path, prefix):
    model = stored / f"{prefix}model"
    must("export", "build", "--model", model, "--bundle", tmp_path / "again")
    for folder in (stored / f"{prefix}bundle", tmp_path / "again"):
        answers_as_stored(folder, f"{prefix}bundle")
    tasks = len(Model.open(model).tasks)
    must("train", "add", write_classes(tmp_path / "new", ["pink"]), "--model", model, "--epochs", 1)
    assert len(Model.open(model).tasks) == tasks + 1


def test_version_3_with_a_shared_adapter_and_thinning(tmp_path):
    stored = shutil.copytree(FORMATS / "3", tmp_path / "stored")
    expected = json.loads((stored / "answers.json").read_text())
    must(
        "export", "build", "--model", stored / "model", "--bundle", tmp_path / "again", "--precision", "fp32"
    )
    for folder in (stored / "bundle", tmp_path / "again"):
        with Classifier(folder) as classifier:
            top = classifier.classify(FORMATS / "1" / "photo.png").top
        assert {each.label: each.confidence for each in top} == pytest.approx(expected, abs=1e-3)
    must("train", "add", write_classes(tmp_path / "new", ["pink"]), "--model", stored / "model")
    model = Model.open(stored / "model")
    assert (model.precision, model.tasks[-1].shared_adapter is None) == ("int8", False)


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
    answers_as_stored(device, "bundle", trust=key)
    must("install", "--rollback", "--bundle", device)
    assert id_of(device) == id_of(FORMATS / "1" / "bundle")


def test_the_calibrated_rule_has_its_own_weight_on_a_model_from_before_it(tmp_path):
    model = FORMATS / "1" / "model"
    assert Model.open(model).recipe.rule.expert_weight == 0.25
    must("export", "build", "--model", model, "--bundle", tmp_path, "--rule", "calibrated")
    assert manifest(tmp_path)["rule"]["expert_weight"] == 0.1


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
