import json
import shutil
import subprocess

import pytest

import mote_edge
from mote_edge import Classifier, MoteError
from mote_edge.runtime.device.sharing import install
from tests.conftest import process, without
from tests.deliveries import edited, id_of, key_pair, signed, update
from tests.miniatures import contents, manifest


@pytest.fixture
def openssl(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl program")
    monkeypatch.chdir(tmp_path)
    return lambda words: subprocess.run(["openssl", *words.split()], check=True, capture_output=True)


def test_openssl_makes_the_keys_and_agrees_with_the_signature(cli, openssl, model, bundle, tmp_path):
    openssl("genpkey -algorithm ed25519 -out private.pem")
    openssl("pkey -in private.pem -pubout -out public.pem")
    assert "signed" in cli("export", "build", "--model", model, "--sign", "private.pem").out
    content = manifest(tmp_path / "mote-bundle")
    (tmp_path / "message").write_text(f"mote-edge bundle {content['id']}")
    (tmp_path / "signature").write_bytes(bytes.fromhex(content["signature"]))
    openssl("pkeyutl -verify -pubin -inkey public.pem -rawin -in message -sigfile signature")
    from_windows = b"\xef\xbb\xbf" + (tmp_path / "public.pem").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "windows.pem").write_bytes(from_windows)
    with Classifier(trust="windows.pem") as classifier:
        assert classifier.bundle_id == id_of(bundle)
    assert "was signed, and the new one is not" in cli("export", "build", "--model", model).err


def test_wrong_keys_are_named(cli, openssl, model, bundle, tmp_path):
    key_pair(tmp_path)
    openssl("pkey -in key.pem -aes256 -passout pass:secret -out locked.pem")
    openssl("genpkey -algorithm ed448 -out other.pem")
    openssl("pkey -in other.pem -pubout -out other.pub")
    (tmp_path / "text").write_text("ssh-ed25519 AAAA")
    shared = {"none": "cannot read", "text": "not a key"}
    for key, phrase in {
        "locked.pem": "encrypted",
        "other.pem": "not an Ed25519",
        "key.pub": "public",
        **shared,
    }.items():
        cli("export", "build", "--model", model, "--sign", key).refused(key, phrase)
    for key, phrase in {"key.pem": "private key", "other.pub": "not an Ed25519", **shared}.items():
        cli("install", bundle, "--trust", key).refused(key, phrase)
    process(*without("cryptography"), "install", bundle, "--trust", "key.pub").refused("`sign` extra")
    assert not (tmp_path / "mote-bundle").exists()


def test_trust_accepts_no_other_bundle(cli, bundles, tmp_path):
    (private, public), (other, other_public) = key_pair(tmp_path), key_pair(tmp_path, "other")
    old, new = bundles(tasks=2), bundles()
    device, good = shutil.copytree(old, tmp_path / "device"), signed(new, tmp_path / "good", private)
    wrong = [
        (new, "no signature"),
        (signed(new, tmp_path / "theirs", other), "not trusted"),
        (
            edited(good, tmp_path / "renamed", lambda content: content["tasks"][0].update(name="x")),
            "not trusted",
        ),
        (edited(good, tmp_path / "odd", lambda content: content.update(signature=7)), "not trusted"),
    ]
    for folder, phrase in wrong:
        for given in (folder, update(old, folder, tmp_path / "update")):
            cli("install", given, "--bundle", device, "--trust", public).refused(phrase, "--sign")
        with pytest.raises(MoteError, match=phrase):
            Classifier(folder, trust=public)
    assert contents(device) == contents(old)
    install([update(old, good, tmp_path / "update")], device, [other_public, public])
    cli("install", "--rollback", "--bundle", device, "--trust", public).refused("no signature")
    assert manifest(device) == manifest(good)


def test_a_signature_alone_can_be_delivered(bundle, tmp_path):
    private, public = key_pair(tmp_path)
    device, good = shutil.copytree(bundle, tmp_path / "device"), signed(bundle, tmp_path / "good", private)
    install([update(bundle, good, tmp_path / "update")], device, [public])
    assert json.loads((device / "manifest.json").read_text()) == manifest(good)


@pytest.mark.parametrize("none", [[], (), set()], ids=str)
def test_an_empty_list_of_keys_is_refused(bundle, tmp_path, none):
    with pytest.raises(MoteError, match="lists no key"):
        mote_edge.install(bundle, tmp_path / "device", trust=none)
    assert not (tmp_path / "device").exists()
    assert mote_edge.install(bundle, tmp_path / "device", trust=None) == id_of(bundle)
    with pytest.raises(MoteError, match="lists no key"):
        mote_edge.rollback(tmp_path / "device", trust=none)
