import hashlib
import json
import shutil

import pytest

from mote_edge import Classifier, MoteError
from mote_edge.export import bank
from mote_edge.export.writer import export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.manifest import manifest_id
from tests.conftest import must
from tests.miniatures import COLOURS, contents, manifest, picture


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.mark.parametrize("kind", ["routed", "full"])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_every_kind_of_bundle_labels(bundles, kind, precision):
    with Classifier(bundles(kind, precision)) as classifier:
        assert [classifier.classify(picture(colour, 80)).label for colour in COLOURS] == list(COLOURS)


def test_a_later_export_replaces_only_what_changed(model, bundle, tmp_path):
    folder = tmp_path / "bundle"
    must("export", "build", "--model", model, "--bundle", folder, "--tasks", 2)
    (folder / "notes.txt").write_text("mine")
    before, inodes = manifest(folder), {path.name: path.stat().st_ino for path in folder.iterdir()}
    must("export", "build", "--model", model, "--bundle", folder)
    assert contents(folder) == {**contents(bundle), "notes.txt": b"mine"}
    kept = [before["backbone"]["file"], *(task["statistics"][0] for task in before["tasks"])]
    assert all((folder / name).stat().st_ino == inodes[name] for name in kept)
    assert len(list(folder.glob("*.onnx"))) == 1


def test_the_adapters_file_is_its_listed_slices_end_to_end(bundles):
    earlier, later = bundles(tasks=2), bundles()
    old, new = ((each / manifest(each)["adapters"]["file"]).read_bytes() for each in (earlier, later))
    pieces = [new[each["offset"] :][: each["bytes"]] for each in manifest(later)["adapters"]["slices"]]
    assert new == old + pieces[2]
    assert [hashlib.sha256(piece).hexdigest() for piece in pieces] == [
        task["adapter"] for task in manifest(later)["tasks"]
    ]


def test_a_graph_that_differs_from_pytorch_replaces_nothing(cli, model, bundle, copy, monkeypatch):
    monkeypatch.setattr(bank, "SCALE", 30.0)
    cli("export", "build", "--model", model, "--bundle", copy).refused("not saved", "self-test")
    assert contents(copy) == contents(bundle)


def test_bad_exports_leave_everything_untouched(cli, model, bundle, copy, tmp_path):
    before = contents(model)
    cli("export", "build", "--model", model, "--bundle", copy, "--tasks", 4).refused("more than the 3")
    cli("export", "build", "--model", tmp_path / "none", "--bundle", copy).refused("no model", "train add")
    cli("export", "build", "--model", copy, "--bundle", tmp_path / "new").refused("not a model")
    cli("export", "build", "--model", model, "--bundle", model).refused("not a bundle's")
    cli("export", "build", "--model", model, "--bundle", copy / "manifest.json").refused("is a file")
    assert (contents(copy), contents(model), (tmp_path / "new").exists()) == (contents(bundle), before, False)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize("damage", [flip, cut, lambda path: path.unlink()], ids=["flipped", "cut", "missing"])
def test_damage_to_any_file_is_refused_by_name_and_mended_by_an_export(cli, model, bundle, copy, damage):
    for path in sorted(copy.iterdir()):
        damage(path)
        cli("bench", "--bundle", copy).refused(path.name, "export build")
        export_bundle(Model.open(model), copy)
        assert contents(copy) == contents(bundle)


def test_a_damaged_model_is_refused_by_name(cli, model, tmp_path):
    adapter = next(shutil.copytree(model, tmp_path / "model").glob("adapter-*"))
    flip(adapter)
    cli("export", "build", "--model", adapter.parent, "--bundle", tmp_path / "bundle").refused(adapter.name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(version=99), "version 99.*Upgrade"),
        (lambda content: content.pop("tasks"), "damaged"),
        (lambda content: content["files"].update({"../x": {}}), "outside the folder"),
        (lambda content: content["graph"].update(file="../x.onnx"), "no checksum"),
        (lambda content: content["rule"].update(name="later", setting=1), "no decision rule.*Upgrade"),
    ],
)
def test_manifests_that_cannot_be_served(copy, change, message):
    content = manifest(copy)
    change(content)
    (copy / "manifest.json").write_text(json.dumps({**content, "id": manifest_id(content)}))
    with pytest.raises(MoteError, match=message):
        Classifier(copy)


def test_a_manifest_with_windows_line_ends_is_the_same_bundle(bundle, copy):
    (copy / "manifest.json").write_bytes(
        b"\xef\xbb\xbf" + (bundle / "manifest.json").read_bytes().replace(b"\n", b"\r\n")
    )
    assert Bundle.open(copy).id == Bundle.open(bundle).id


def test_a_models_folder_is_never_taken_for_a_damaged_bundle(cli, model, bundle, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    cli("export", "build", "--model", model, "--bundle", folder).refused("not a bundle's")
    cli("install", bundle, "--bundle", folder).refused("not a bundle's")
    assert contents(folder) == contents(model)
