import json
import shutil

import numpy as np
import pytest

from mote_edge import ModelFolder, MoteError
from mote_edge.first_bundle import ensure_bundle
from mote_edge.models.backbone.network import Network
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE, DEFAULT_WIDTH, NAMED, is_named
from mote_edge.models.presets import PRESETS
from mote_edge.models.recipe import Recipe
from mote_edge.models.store.model import Model
from mote_edge.runtime.package.bundle import Bundle
from tests.conftest import must
from tests.miniatures import manifest, save_backbone, write_classes, write_photo


@pytest.fixture
def fast(tmp_path, backbone, monkeypatch):
    """The miniature's patch is 8 px, so 98 px rounds to 96."""
    monkeypatch.chdir(tmp_path)
    must("train", "add", write_classes(tmp_path / "a", ["red"]), "--preset", "fast", "--backbone", backbone)


def exported(tmp_path, *flags):
    must("export", "build", *flags)
    bundle = manifest(tmp_path / "mote-bundle")
    return bundle["preprocessing"]["size"], bundle["precision"]


@pytest.mark.usefixtures("fast")
def test_a_preset_sets_the_size_and_every_exports_precision_unless_a_flag_does(tmp_path):
    assert exported(tmp_path) == (96, "int8")
    assert exported(tmp_path, "--precision", "fp16") == (96, "fp16")
    assert exported(tmp_path, "--preset", "fast") == (96, "int8")
    must("train", "add", write_classes(tmp_path / "b", ["blue"]), "--export", "other")
    assert manifest(tmp_path / "other")["precision"] == "int8"


@pytest.mark.usefixtures("fast")
def test_a_model_cannot_change_to_a_preset_of_another_size(cli, tmp_path):
    cli("export", "build", "--preset", "balanced").refused("--preset balanced", "144", "96")
    cli("train", "add", write_classes(tmp_path / "b", ["blue"]), "--preset", "accurate").refused("96")


@pytest.mark.parametrize(("side", "varied"), [(200, True), (64, False)])
def test_fast_also_learns_from_closer_views_of_a_photo_that_has_the_detail(tmp_path, backbone, side, varied):
    photo = np.zeros((side, side, 3), np.uint8)
    photo[side // 3 : -side // 3, side // 3 : -side // 3] = (30, 30, 220)
    write_photo(tmp_path / "a" / "red" / "1.png", photo)
    ModelFolder(tmp_path / "model", backbone=backbone, preset="fast", framing="centre").add(tmp_path / "a")
    model = Model.open(tmp_path / "model")
    row = model.statistics(model.tasks)
    assert (row.counts.item(), row.class_token.variances.item()) == (1, 0)
    assert (row.descriptor.variances.item() > 1e-3) == varied


def test_an_enlarged_photo_costs_one_pass_whatever_the_preset(tmp_path, backbone, monkeypatch):
    passes, features = [], Network.features
    monkeypatch.setattr(Network, "features", lambda *given: passes.append(len(given[1])) or features(*given))
    model = ModelFolder(tmp_path / "model", backbone=backbone, preset="fast", framing="centre")
    model.add(write_classes(tmp_path / "a", ["red"], photos=1))
    assert passes == [1]


def test_a_preset_may_turn_thinning_off_but_never_on():
    def thinned(recipe):
        return {name for name, each in PRESETS.items() if each.applied_to(recipe).reading.thinning}

    assert (set(PRESETS) - thinned(Recipe()), thinned(Recipe().changed(thinning=False))) == ({"large"}, set())


def test_a_misspelt_preset_is_refused_before_the_backbone_is_sought(tmp_path):
    with pytest.raises(MoteError, match='no preset "quick"'):
        ensure_bundle(tmp_path / "bundle", "quick", str(tmp_path))


def test_the_api_takes_a_preset_and_a_size_wins_over_it(tmp_path, backbone):
    model = ModelFolder(tmp_path / "model", backbone=backbone, preset="balanced", size=32)
    model.add(write_classes(tmp_path / "a", ["red"]))
    model.export(tmp_path / "bundle")
    assert (model.info().size, manifest(tmp_path / "bundle")["precision"]) == (32, "int8")
    with pytest.raises(MoteError, match="fast, balanced, accurate"):
        ModelFolder(preset="quick")


@pytest.mark.usefixtures("fast")
def test_info_gives_the_precision_that_exports_take(cli):
    assert "at 96 px, recipe default, without a shared adapter, precision int8" in cli("info", "--model").out


@pytest.mark.usefixtures("fast")
@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_an_update_to_another_precision_says_why_it_is_large(cli, precision):
    must("export", "build", "--bundle", "old")
    must("export", "build", "--precision", precision)
    said = cli("export", "update", "--from", "old", "--to", "mote-bundle", "--out", "week.update").out
    assert ("It is large" in said) == (precision == "fp32")


def test_the_help_says_what_each_preset_is(cli):
    said = " ".join(cli("train", "add", "--help").out.split())
    assert all(f"{name} is {each.size} px in {each.precision}" in said for name, each in PRESETS.items())


def test_large_is_refused_where_the_small_backbone_is_there_already(cli, tmp_path, backbone, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(backbone, "dinov2-small-copy/dinov2-small")
    photos = write_classes(tmp_path / "a", ["red"])
    start = "--backbone", "dinov2-small-copy/dinov2-small", "--size", "224", "--export", "mote-bundle"
    must("train", "add", photos, *start)
    cli("export", "build", "--preset", "large").refused("dinov2-base", "started on dinov2-small")
    cli("teach", photos, "--preset", "large").refused("dinov2-base", "has dinov2-small")


def test_a_given_backbone_wins_over_the_presets_each_time(cli, tmp_path, backbone, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "large", PRESETS["large"]._replace(size=32))
    for command in (("teach",), ("train", "add")):
        for colour in ("red", "blue"):
            photos = write_classes(tmp_path / colour, [colour], photos=1)
            assert "not used" not in cli(*command, photos, "--preset", "large", "--backbone", backbone).err
        green = write_classes(tmp_path / "green", ["green"], photos=1)
        cli(*command, green, "--preset", "large").refused("is for dinov2-base")
    assert "2 classes" in cli("info", "--bundle").out


def test_teach_says_when_the_bundle_has_another_backbone_already(cli, tmp_path, blank, backbone):
    bundle = "--bundle", shutil.copytree(blank, tmp_path / "bundle")
    photos, copy = (
        write_classes(tmp_path / "a", ["red"], photos=1),
        shutil.copytree(backbone, tmp_path / "copy"),
    )
    assert "not used" not in cli("teach", photos, *bundle, "--backbone", copy).err
    for other in ("facebook/dinov2-base", "misspelt", save_backbone(tmp_path / "other", seed=1)):
        assert f"--backbone {other} is not used" in cli("teach", photos, *bundle, "--backbone", other).err
    assert f"{backbone.name} at 32 px" in cli("info", *bundle).out
    listed = json.loads(cli("info", *bundle, "--json").out)
    assert (listed["backbone"], listed["size"]) == (backbone.name, 32)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("facebook/dinov2-base", "dinov2-base"),
        ("vit.tag", "timm/vit.tag"),
        ("timm/vit.tag", "vit.tag"),
        ("moved/mine", "mine"),
    ],
)
def test_a_backbone_is_known_by_each_of_its_names(given, name):
    assert is_named(given, name, NAMED[name].sha256 if name in NAMED else "0")
    assert not is_named(given, "dinov2-small", NAMED["dinov2-small"].sha256)


@pytest.mark.parametrize(("width", "patient"), [(64, False), (400, True)])
def test_a_bundle_says_how_its_backbone_differs_from_the_default(tmp_path, width, patient):
    other = save_backbone(tmp_path / "vit", embed_dim=width, depth=2)
    ensure_bundle(tmp_path / "bundle", backbone=str(other))
    rule = Bundle.open(tmp_path / "bundle").rule
    assert (rule.fitted, rule.patient) == (False, patient)
    assert Recipe().rule_on(NAMED[DEFAULT_BACKBONE], DEFAULT_WIDTH) == Recipe().rule
