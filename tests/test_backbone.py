import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from mote_edge import MoteError
from mote_edge.models.backbone import checkpoints
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Network
from mote_edge.models.backbone.reading import PLAIN
from tests.conftest import process
from tests.miniatures import load_backbone, random_pixels, save_backbone


def assert_equals_transformers(ours, theirs, pixels):
    images = (torch.from_numpy(pixels) / 255 - torch.tensor(ours.spec.mean)) / torch.tensor(ours.spec.std)
    with torch.no_grad():
        states = theirs.eval()(images.permute(0, 3, 1, 2), output_hidden_states=True)
        patch_mean = theirs.layernorm(states.hidden_states[-2])[:, 1:].mean(dim=1)
        earlier = torch.stack([theirs.layernorm(state)[:, 0] for state in states.hidden_states[-4:-1]], dim=1)
    frozen = Network(ours).features(pixels)
    np.testing.assert_allclose(frozen.class_tokens[:, -1], states.last_hidden_state[:, 0], atol=5e-4)
    np.testing.assert_allclose(frozen.class_tokens[:, :-1], earlier, atol=5e-4)
    np.testing.assert_allclose(frozen.patch_mean, patch_mean, atol=5e-4)


@pytest.mark.parametrize("size", [112, 224])
def test_the_default_backbone_equals_transformers(dinov2, size):
    spec, weights = dinov2
    theirs = transformers.AutoModel.from_pretrained(spec.repository, revision=spec.revision)
    ours = Backbone(spec, weights, size, replace(PLAIN, smooth_positions=False))
    assert_equals_transformers(ours, theirs, random_pixels(1, size))


@pytest.mark.parametrize("family", ["ViT", "Dinov2"])
def test_a_saved_transformers_model_equals_itself(tmp_path, family):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
    config = getattr(transformers, f"{family}Config")(
        image_size=32, patch_size=8, initializer_range=0.2, **shape
    )
    theirs = getattr(transformers, f"{family}Model")(config)
    theirs.save_pretrained(tmp_path)
    assert_equals_transformers(load_backbone(tmp_path), theirs, random_pixels(2))


def test_a_fetched_backbone_needs_no_network(dinov2):
    code = "from mote_edge.models.backbone.checkpoints import *; print(find_backbone('dinov2-small')[1])"
    assert process("-c", code, HF_HUB_OFFLINE=1).out.strip() == str(dinov2[1])


def test_the_default_weights_are_known_as_a_bare_file(dinov2, tmp_path):
    spec, _ = checkpoints.find_backbone(str(shutil.copy(dinov2[1], tmp_path / "carried.safetensors")))
    assert (spec.name, spec.repository) == ("dinov2-small", None)


def test_a_backbone_that_cannot_be_downloaded(dataset, tmp_path):
    command = ("-m", "mote_edge", "train", "add", dataset / "train", "--model", tmp_path / "model")
    result = process(*command, HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path / "hub")
    result.refused("cannot download", "facebook/dinov2-small", "--backbone")
    assert not (tmp_path / "model").exists()


def test_other_weights_than_the_pinned_are_refused(backbone, monkeypatch):
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda *_, **__: backbone / "model.safetensors")
    with pytest.raises(MoteError, match="checksum differs"):
        checkpoints.find_backbone("dinov2-small")


def test_a_timm_name_is_pinned_to_what_was_fetched(tmp_path, monkeypatch):
    shape = {
        "img_size": 224,
        "patch_size": 16,
        "embed_dim": 192,
        "depth": 12,
        "num_heads": 3,
        "init_values": None,
    }
    snapshot = save_backbone(tmp_path / "abc123", **shape)
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda _, name, **__: snapshot / name)
    loaded = load_backbone("vit_tiny_patch16_224.augreg_in21k", size=64)
    assert (loaded.spec.repository, loaded.spec.revision) == (
        "timm/vit_tiny_patch16_224.augreg_in21k",
        "abc123",
    )
    assert (loaded.spec.mean, loaded.tokens) == ((0.5, 0.5, 0.5), 17)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nonsense", "there is no backbone"),
        ("resnet18", "plain ViTs"),
        ("vit_tiny_patch16_224.x", "no pretrained"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(MoteError, match=message):
        checkpoints.find_backbone(name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"class_token": False, "global_pool": "avg"}, "no class token"), ({"qk_norm": True}, "norms or gates")],
)
def test_vits_that_experts_cannot_follow(tmp_path, changes, message):
    with pytest.raises(MoteError, match=message):
        load_backbone(save_backbone(tmp_path / "odd", **changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half"), "cannot load"),
        (lambda folder: (folder / "model.safetensors").unlink(), "holds no model.safetensors"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (
            lambda folder: (folder / "config.json").write_text(json.dumps({"model_type": "bert"})),
            "not describe",
        ),
    ],
)
def test_damaged_checkpoints(backbone, tmp_path, damage, message):
    damage(shutil.copytree(backbone, tmp_path / "copy"))
    with pytest.raises(MoteError, match=message):
        load_backbone(tmp_path / "copy")


def test_a_size_must_fit_the_patches(backbone):
    with pytest.raises(MoteError, match="Try 32"):
        load_backbone(backbone, size=30)
