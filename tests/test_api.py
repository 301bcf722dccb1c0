import runpy
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import mote_edge
from mote_edge import Classifier, Features, Knowledge, ModelFolder, MoteError, install, pack_update, rollback
from tests.conftest import ROOT, process
from tests.shelves import product, shelf


def test_every_public_name_is_there_and_documented():
    manual = (ROOT / "docs" / "api.md").read_text()
    for name in mote_edge.__all__:
        assert getattr(mote_edge, name).__name__ == name
        assert f"`{name}" in manual


def test_the_training_example_ships_each_task_and_takes_back_a_poor_one(
    backbone, tmp_path, monkeypatch, capsys
):
    def run(images):
        monkeypatch.setattr(sys, "argv", ["teach_and_ship.py", str(images), str(backbone)])
        runpy.run_path(str(ROOT / "examples" / "teach_and_ship.py"))

    monkeypatch.chdir(tmp_path)
    run(shelf(tmp_path / "fruit", apple="red", lime="green"))
    run(shelf(tmp_path / "dairy", milk="blue"))
    assert capsys.readouterr().out.count("the device now has bundle") == 2
    twins = tmp_path / "twins"
    for index in range(4):
        shelf(twins, 15, seed=100 * index, **{f"twin{index}": "cyan"})
    with pytest.raises(SystemExit, match="taken back"):
        run(twins)
    assert len(ModelFolder().info().tasks) == 2
    with Classifier("device") as classifier:
        assert classifier.labels == ("apple", "lime", "milk")


def test_a_signed_update_reaches_a_device_with_no_torch(backbone, tmp_path):
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    private, public, device, bundle = (tmp_path / name for name in ("key.pem", "key.pub", "device", "bundle"))
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    model = ModelFolder(tmp_path / "model", backbone=backbone, epochs=1)
    model.add(shelf(tmp_path / "photos", apple="red", belt="green"), task="first", background="belt")
    first = model.export(bundle, sign=private)
    assert install(bundle, device, trust=public) == first
    model.rename("apple", "pear")
    model.export(bundle)
    with pytest.raises(MoteError, match="sign"):
        install(bundle, device, trust=[public])
    second = model.export(bundle, sign=private)
    assert pack_update(device, bundle, tmp_path / "update") == (tmp_path / "update").stat().st_size
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from mote_edge import Features, Knowledge, install, pack_update, rollback\n"
        "print(install('update', 'device', trust='key.pub'))\n"
        "from mote_edge import ModelFolder"
    )
    result = process("-c", script, cwd=tmp_path)
    assert result.out.split() == [second]
    assert "MoteError" in result.err
    assert "train" in result.err.splitlines()[-1]
    assert rollback(device, trust=public) == first


def test_a_users_rule_reads_the_documented_attributes(bundle):
    def rule(features, knowledge):
        assert isinstance(features, Features)
        assert isinstance(knowledge, Knowledge)
        assert knowledge.prototypes.shape == knowledge.frozen_prototypes.shape == (6, 32)
        assert (knowledge.owner.tolist(), knowledge.experts, knowledge.head) == ([0, 0, 1, 1, 2, 2], 3, None)
        assert (features.experts.shape, features.wide.shape) == ((1, 3, 32), (1, 160))
        assert not knowledge.background.any()
        return [[label == "pink" for label in knowledge.labels]] * len(features.class_token)

    with Classifier(bundle, rule=rule) as classifier:
        assert classifier.classify(product("red", 0)).top[0].label == "pink"


@pytest.mark.parametrize(
    "settings", [{"recipe": "mote"}, {"epochs": -1}, {"size": "224"}, {"max_experts": -1}, {"seed": 2**32}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(MoteError, match=next(iter(settings))):
        ModelFolder(**settings)
