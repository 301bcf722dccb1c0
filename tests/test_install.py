import itertools
import json
import os
import shutil
import zipfile

import pytest

from mote_edge import Classifier, MoteError
from mote_edge.export.writer import export_bundle
from mote_edge.models.store.model import Model
from mote_edge.runtime.device.sharing import install
from mote_edge.runtime.package import manifest as store
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.install import rollback
from mote_edge.runtime.package.manifest import manifest_id
from mote_edge.runtime.package.staging import writing
from tests.conftest import process, without
from tests.deliveries import edited, flip, id_of, own_files, update, with_file
from tests.miniatures import contents, manifest, picture


@pytest.fixture(scope="module")
def weeks(bundles):
    return [bundles(tasks=tasks) for tasks in (1, 2, 3)]


@pytest.fixture
def updates(weeks, tmp_path):
    pairs = enumerate(itertools.pairwise(weeks))
    return [update(old, new, tmp_path / f"{index}.update") for index, (old, new) in pairs]


@pytest.fixture
def device(weeks, tmp_path):
    return shutil.copytree(weeks[0], tmp_path / "device")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, change, method=zipfile.ZIP_DEFLATED):
    found = members(path)
    index, content = json.loads(found.pop("update.json")), json.loads(found.pop("manifest.json"))
    change(index, content, found)
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("update.json", json.dumps(index))
        archive.writestr("manifest.json", json.dumps({**content, "id": manifest_id(content)}))
        for name, data in found.items():
            archive.writestr(name, data)


def test_an_update_is_made_and_installed_without_torch_or_onnx(weeks, device, tmp_path):
    bare, out = without("torch", "timm", "onnx", "cryptography"), tmp_path / "out" / "week 2"
    made = process(*bare, "export", "update", "--from", weeks[0], "--to", weeks[1], "--out", out)
    assert made.status == 0, made.err
    (device / "notes.txt").write_text("mine")
    done = process(*bare, "install", out, "--bundle", device, "--json")
    assert done.records == [{"bundle": id_of(weeks[1]), "previous": id_of(weeks[0]), "classes": 4}]
    assert own_files(device) == {**own_files(weeks[1]), "notes.txt": b"mine"}


def test_an_update_holds_one_expert_and_no_backbone(weeks, updates, tmp_path):
    new, found = manifest(weeks[2]), members(updates[1])
    assert len(found[new["adapters"]["file"]]) == new["adapters"]["slices"][2]["bytes"]
    roles = {name.rpartition("-")[0] for name in found if "-" in name}
    assert roles == {"adapters", "graph", "probe-inputs", "probe-outputs", "statistics"}
    assert {name for name in found if "statistics" in name} == set(new["tasks"][2]["statistics"])
    from_manifest = update(
        shutil.copy(weeks[1] / "manifest.json", tmp_path / "old.json"), weeks[2], tmp_path / "u"
    )
    assert from_manifest.read_bytes() == updates[1].read_bytes()


def test_an_update_that_takes_a_task_away_holds_no_expert(weeks, tmp_path):
    device = shutil.copytree(weeks[2], tmp_path / "device")
    back = update(weeks[2], weeks[1], tmp_path / "back")
    assert members(back)[manifest(weeks[1])["adapters"]["file"]] == b""
    install([back], device)
    assert own_files(device) == own_files(weeks[1])


def test_a_backbone_rounded_otherwise_costs_one_block(weeks, device, tmp_path):
    name = manifest(device)["backbone"]["file"]
    data = bytearray((device / name).read_bytes())
    data[200_000] ^= 1
    other = with_file(device, tmp_path / "other", name, data)
    small = update(device, other, tmp_path / "small")
    assert len(members(small)[manifest(other)["backbone"]["file"]]) == 65536
    assert install([small], device).bundle.id == id_of(device) == id_of(other)


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (1, 0, 1)])
@pytest.mark.parametrize("start", [0, 1, 2])
def test_several_updates_in_any_order_from_any_week(weeks, updates, tmp_path, order, start):
    device = shutil.copytree(weeks[start], tmp_path / "device")
    install([updates[index] for index in order], device)
    assert own_files(device) == own_files(weeks[2])


def test_updates_that_come_back_to_a_bundle(cli, weeks, updates, device, tmp_path):
    undone = update(weeks[2], weeks[1], tmp_path / "undone")
    assert install([undone, *updates], device).bundle.id == id_of(device) == id_of(weeks[1])
    cli("install", undone, updates[1], "--bundle", device).refused("could be the last")


def test_a_gap_or_another_base_changes_nothing(cli, weeks, bundles, updates, device, tmp_path):
    before = contents(device)
    cli("install", updates[1], "--bundle", device).refused("another base", id_of(weeks[1]), id_of(device))
    later = update(weeks[2], bundles(precision="int8"), tmp_path / "later")
    cli("install", updates[0], later, "--bundle", device).refused("missing between", "later")
    cli("install", updates[0], "--bundle", tmp_path / "none").refused("no bundle in", "whole bundle")
    assert (contents(device), (tmp_path / "none").exists()) == (before, False)


@pytest.mark.parametrize("state", ["absent", "older", "damaged"])
@pytest.mark.parametrize("form", ["folder", "file"])
def test_a_whole_bundle_fits_anywhere_and_updates_follow_it(
    cli, weeks, updates, device, tmp_path, form, state
):
    whole = weeks[1] if form == "folder" else update(None, weeks[1], tmp_path / "whole")
    if state == "absent":
        shutil.rmtree(device)
    elif state == "damaged":
        flip(next(device.glob("backbone-*")))
        cli("install", updates[0], "--bundle", device).refused("backbone-", "whole bundle")
    assert cli("install", updates[1], whole, "--bundle", device).status == 0
    assert own_files(device) == own_files(weeks[2])


def test_no_damage_to_an_update_installs_another_bundle(weeks, updates, device):
    intact, before = updates[0].read_bytes(), contents(device)
    places = [*range(0, 200, 7), *range(200, len(intact), 2999), *range(len(intact) - 200, len(intact), 3)]
    refusals = []
    for place, cut in [*((place, False) for place in places), *((size, True) for size in places[::9])]:
        updates[0].write_bytes(intact[:place] if cut else intact)
        if not cut:
            flip(updates[0], place)
        try:
            install(updates[:1], device)
        except MoteError as error:
            refusals.append(str(error))
            assert contents(device) == before
        else:  # a zip's headers have bytes that mean nothing
            assert (cut, own_files(device)) == (False, own_files(weeks[1]))
            rollback(device)
    assert len(refusals) > len(places) / 2
    assert all(str(updates[0]) in message for message in refusals)


def _listed(name):
    def change(index, content, found):
        content["files"][name] = {"sha256": "0" * 64, "bytes": 1}
        index["pieces"][name] = [{"file": None, "offset": 0, "bytes": 1}]

    return change


def _first(index):
    return next(iter(index["pieces"]))


def _piece(**fields):
    return lambda index, content, found: index["pieces"][_first(index)][0].update(fields)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda index, content, found: found.update({"../left": b"x"}), "outside"),
        (lambda index, content, found: found.update({"/left": b"x"}), "outside"),
        (lambda index, content, found: found.update({"notes.txt": b"x"}), "no part of the bundle"),
        (_listed("../left"), "outside"),
        (_listed(".."), "not named after"),
        (_listed("notes.txt"), "not named after"),
        (_piece(file="../0.update"), "does not describe"),
        (_piece(offset=1), "checksum"),
        (_piece(offset=2**63 - 1), "no possible size"),
        (_piece(bytes=-1), "no possible size"),
        (_piece(bytes=10**9), "wrong size"),
        (lambda index, content, found: found.update({_first(index): bytes(20 * 10**6)}), "wrong size"),
        (lambda index, content, found: content["files"][_first(index)].update(bytes=10**12), "16 GB"),
        (lambda index, content, found: found.pop(_first(index)), "is missing"),
        (
            lambda index, content, found: (found.pop(_first(index)), index["pieces"].pop(_first(index))),
            "neither",
        ),
        (lambda index, content, found: index.update(version=3), "Upgrade"),
        (lambda index, content, found: content.update(version=99), "Upgrade"),
        (lambda index, content, found: index.update(base=[]), "does not describe"),
    ],
)
def test_a_wrong_update_is_refused_and_nothing_is_written(cli, updates, device, tmp_path, change, phrase):
    repack(updates[0], change)
    before = contents(tmp_path)
    cli("install", updates[0], "--bundle", device).refused(phrase)
    assert contents(tmp_path) == before


def test_what_is_no_update_is_refused(cli, model, weeks, updates, device, tmp_path):
    archive = shutil.make_archive(tmp_path / "zipped", "zip", weeks[1])
    repack(updates[1], lambda *_: None, zipfile.ZIP_BZIP2)
    unreadable = with_file(weeks[1], tmp_path / "odd", min(weeks[1].glob("statistics-*")).name, b"text")
    for path, phrase in [
        (tmp_path / "none", "no file or folder"),
        (archive, "unpack it"),
        (device / "manifest.json", "Give the bundle's folder"),
        (min(device.glob("graph-*")), "no update at all"),
        (updates[1], "unknown method"),
        (model, "not a bundle"),
        (unreadable, "cannot be read"),
    ]:
        cli("install", path, "--bundle", device).refused(phrase)
    cli("install", "--bundle", device).refused("--rollback")
    cli("install", updates[0], "--rollback", "--bundle", device).refused("either")
    cli("install", weeks[1], "--bundle", model).refused("not a bundle's")
    cli("export", "update", "--to", device, "--out", device / "manifest.json").refused("--out")
    cli("export", "update", "--from", updates[0], "--to", device, "--out", tmp_path / "out").refused("--from")
    cli("install", "--rollback", "--bundle", tmp_path / "no" / "such").refused("no folder", "--bundle")
    assert not (tmp_path / "no").exists()
    with writing(device):
        cli("install", updates[0], "--bundle", device).refused("another command is writing")
    assert contents(device) == contents(weeks[0])


def test_too_little_room_is_found_before_unpacking(cli, updates, device, monkeypatch):
    usage = shutil.disk_usage(device)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    cli("install", updates[0], "--bundle", device).refused("Free some space")


@pytest.mark.parametrize("links", [True, False])
def test_rollback_returns_once_to_what_the_last_installation_replaced(
    cli, weeks, updates, device, monkeypatch, links
):
    def no_link(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", no_link)
    cli("install", "--rollback", "--bundle", device).refused("no previous bundle")
    for each in (*updates, updates[1]):
        assert cli("install", each, "--bundle", device).status == 0
    assert id_of(weeks[1]) in cli("install", "--rollback", "--bundle", device).out
    assert contents(device) == contents(weeks[1])
    cli("install", "--rollback", "--bundle", device).refused("no previous bundle")


@pytest.mark.parametrize("part", ["manifest", "graph"])
def test_rollback_mends_a_damaged_bundle(weeks, updates, device, part):
    install(updates, device)
    flip(Bundle.open(device).graph if part == "graph" else device / "manifest.json")
    rollback(device)
    assert contents(device) == contents(weeks[0])


def test_a_device_holds_two_bundles_and_one_backbone(weeks, device, tmp_path):
    for week in range(8):
        install(
            [edited(weeks[week % 3], tmp_path / str(week), lambda content, n=week: content.update(n=n))],
            device,
        )
    assert len(list(device.rglob("manifest.json"))) == 2
    assert len({path.stat().st_ino for path in device.rglob("backbone-*")}) == 1
    assert len(list(device.glob("*.onnx"))) == 1


@pytest.mark.parametrize("moment", [(store, "sha256_of"), (Bundle, "arrays")], ids=["checking", "loading"])
def test_a_reader_that_an_export_overtakes_gets_the_new_bundle(model, weeks, device, monkeypatch, moment):
    real = getattr(*moment)

    def overtaken(*arguments):
        monkeypatch.setattr(*moment, real)
        export_bundle(Model.open(model), device)
        return real(*arguments)

    monkeypatch.setattr(*moment, overtaken)
    with Classifier(device) as classifier:
        assert (classifier.bundle_id, classifier.classify(picture("pink")).label) == (id_of(weeks[2]), "pink")
