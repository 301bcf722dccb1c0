"""Backups and taught files over HTTP."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import pytest
import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mote_edge.runtime.device.sharing import temporary_file
from mote_edge.runtime.heads.label.choices import Choices
from mote_edge.runtime.web import bodies, transfers
from tests.miniatures import COLOURS, contents
from tests.servers import eventually, get, post
from tests.shelves import product
from tests.taught import answers, opened, photos, same
from tests.teaching_client import SETUP, teaching


@pytest.fixture(scope="module")
def sent(releases, tmp_path_factory):
    """A device of another size than the first release, and the files that were downloaded from it."""
    folder = shutil.copytree(releases / "other-size", tmp_path_factory.mktemp("sender") / "device")
    with teaching(folder) as device:
        device.teach("milk", photos("blue"))
        device.teach("jam", photos("pink"))
        device.send(photos("yellow", 2))
        files = {"backup": device("/backup"), "milk": device("/export?label=milk")}
        device("/export?label=apple", status=400)
        assert device.secret.encode() not in files["backup"]
        return SimpleNamespace(folder=folder, review=device.groups(), **files)


@pytest.fixture
def folder(releases, tmp_path):
    with opened(folder := shutil.copytree(releases / "first", tmp_path / "device")) as classifier:
        classifier.teach("oil", photos("yellow"))
    return folder


def served(device):
    """As `answers`, from the running stream."""
    pictures = {colour: cv2.imencode(".png", product(colour, 900))[1].tobytes() for colour in COLOURS}
    replies = {colour: post(f"{device.stream.page}classify", data)[1] for colour, data in pictures.items()}
    return {(colour, e["label"]): e["confidence"] for colour, reply in replies.items() for e in reply["top"]}


@pytest.mark.parametrize("watch", [False, True], ids=["unwatched", "watched"])
def test_a_stream_answers_as_the_restored_device_at_once_whatever_its_bundle(sent, folder, watch):
    with teaching(folder, watch=watch) as device:
        own, before = device("/backup"), served(device)
        restored = device("/restore", sent.backup)
        assert same(served(device), answers(sent.folder))
        assert (restored["classes"], restored["undo"], device.groups()) == (4, "teach jam", sent.review)
        assert restored["replaced"] == str(folder / ".taught" / "before-restore.copy")
        device("/undo", {})
        device("/restore", sent.backup)  # the bundle is the same now
        assert same(served(device), answers(sent.folder))
        device("/restore", own)
        assert same(served(device), before)
        assert len(eventually(lambda: device.stream.seen.of("model_updated")[2:])) == 1
        assert device.stream.seen.of("store_damaged") == device.stream.seen.of("model_rejected") == []
    assert not list(folder.rglob("*.partial"))


def test_a_restore_ends_the_loss_of_the_store(folder):
    with teaching(folder) as device:
        own, before = device("/backup"), served(device)
        shutil.rmtree(folder / ".taught")
        eventually(lambda: b"has been deleted" in get(f"{device.stream.page}healthz")[1])
        assert "no backup was made" in device("/backup", status=400)["error"]
        device("/restore", own)
        eventually(lambda: b'"well": true' in get(f"{device.stream.page}healthz")[1])
        assert same(served(device), before)


def test_a_wrong_file_or_one_that_this_stream_cannot_run_changes_nothing(sent, folder, monkeypatch):
    with teaching(folder, setup=replace(SETUP, choices=Choices(only=("oil", "lime")))) as device:
        answered, before = served(device), answers(folder)
        for path, body, words in (
            ("/restore", sent.backup, "oil"),
            ("/restore", sent.backup[:-500], "that file is damaged"),
            ("/restore", sent.milk, "a taught file"),
            ("/install", sent.milk, "that file was taught with another backbone, size"),
            ("/install", sent.milk[:-500], "cut short"),
            ("/install", sent.backup, "A backup has to be restored"),
        ):
            assert words in device(path, body, 400)["error"]
        secret = {"Authorization": f"Bearer {device.secret}"}
        address = f"{device.stream.page}teach/restore"
        status, reply = post(address, b"", **secret, **{"Content-Length": str(17 << 30)})
        assert (status, "16 GiB" in reply["error"]) == (413, True)
        monkeypatch.setattr(transfers, "LARGEST_BACKUP", 1024)
        assert urllib3.request("POST", address, body=iter([b"x" * 600] * 2), headers=secret).status == 413
        monkeypatch.setattr(bodies.shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
        assert "No space" in device("/restore", b"x" * 100, 507)["error"]
        assert (answers(folder), served(device), list(folder.rglob("*.partial"))) == (before, answered, [])


def test_a_file_may_be_larger_than_any_other_request(folder):
    with teaching(folder) as device:
        assert "damaged" in device("/restore", bytes(33 << 20), 400)["error"]


def test_one_class_is_installed_once_and_that_is_undone(sent, releases, tmp_path):
    with teaching(shutil.copytree(releases / "other-size", tmp_path / "other")) as device:
        installed, again = device("/install", sent.milk), device("/install", sent.milk)
        assert [(each["installed"], each["changed"]) for each in (installed, again)] == [
            (["milk"], True),
            ([], False),
        ]
        assert device.pipeline.classify(product("blue", 900)).label == "milk"
        device("/undo", {"change": installed["change"]})
        assert list(device.pipeline.named) == ["apple", "lime"]


def test_trust_refuses_what_is_not_signed(sent, releases, tmp_path, cli):
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    private, public, folder = tmp_path / "private.pem", tmp_path / "public.pem", tmp_path / "signed"
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    assert (
        cli("export", "build", "--model", releases / "larger", "--bundle", folder, "--sign", private).status
        == 0
    )
    with teaching(folder, trust=[public]) as device:
        before = contents(folder)
        assert "no signature" in device("/restore", sent.backup, 400)["error"]
        assert "--trust" in device("/install", sent.milk, 400)["error"]
        assert contents(folder) == before
        assert device("/restore", device("/backup"))["classes"] == 2


def test_what_a_killed_transfer_left_is_deleted_by_the_next(tmp_path):
    (left := tmp_path / ".mote-killed.partial").mkdir()
    (left / "file").touch()
    with temporary_file(tmp_path) as first:
        first.touch()
        with temporary_file(tmp_path):
            assert (left.exists(), first.exists()) == (False, True)
