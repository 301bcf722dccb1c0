import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import safetensors.numpy
import timm
import torch
import transformers

from mote_edge import MoteError
from mote_edge.models.backbone import checkpoints, timm_layout
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Network
from mote_edge.models.backbone.reading import PLAIN
from mote_edge.models.backbone.timm_network import built_weights
from mote_edge.models.store.model import Model
from tests.conftest import must, process, without
from tests.miniatures import load_backbone, random_pixels, save_backbone, save_dinov2
from tests.shelves import shelf


def assert_equals_transformers(ours, theirs, pixels):
    images = (torch.from_numpy(pixels) / 255 - torch.tensor(ours.spec.mean)) / torch.tensor(ours.spec.std)
    with torch.no_grad():
        states = theirs.eval()(images.permute(0, 3, 1, 2), output_hidden_states=True)
        patch_mean = theirs.layernorm(states.hidden_states[-2])[:, ours.prefix_tokens :].mean(dim=1)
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


@pytest.mark.parametrize("family", ["ViT", "Dinov2", "Dinov2WithRegisters"])
def test_a_saved_transformers_model_equals_itself(tmp_path, family):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
    config = getattr(transformers, f"{family}Config")(
        image_size=32, patch_size=8, initializer_range=0.2, **shape
    )
    theirs = getattr(transformers, f"{family}Model")(config)
    if "Registers" in family:
        torch.nn.init.normal_(theirs.embeddings.register_tokens)
    theirs.save_pretrained(tmp_path)
    assert_equals_transformers(load_backbone(tmp_path), theirs, random_pixels(2))


@pytest.mark.parametrize(
    "architecture",
    [
        "vit_tiny_patch16_224",
        "deit3_small_patch16_224",
        "vit_small_patch14_reg4_dinov2",
        "vit_base_patch32_clip_quickgelu_224",
        "vit_huge_patch14_clip_224",
    ],
)
def test_timms_usual_vits_are_read_as_timm_builds_them(tmp_path, architecture):
    arguments = {"img_size": 32, "patch_size": 8, "depth": 1, "mlp_ratio": 1}
    vit = timm.create_model(architecture, **arguments)
    timm.models.save_for_hf(vit, tmp_path, model_args=arguments, safe_serialization=True)
    spec, file = checkpoints.find_backbone(str(tmp_path))
    state = safetensors.numpy.load_file(file)
    assert timm_layout.matches(spec, state)
    ours, theirs = timm_layout.timm_weights(spec, state, 24), built_weights(spec, state, 24)
    np.testing.assert_allclose(ours.table, theirs.table, atol=1e-6)
    assert (ours.heads, ours.norm_eps, ours.activation) == (theirs.heads, theirs.norm_eps, theirs.activation)


def in_hub_cache(cache, repository, save):
    folder = cache / f"models--{repository.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs" / "main").write_text("a" * 40)
    return save(folder / "snapshots" / ("a" * 40))


def test_a_hub_name_is_taught_on_without_torch(tmp_path):
    in_hub_cache(tmp_path, "timm/vit_tiny_patch16_224.ours", save_backbone)
    command = "teach", shelf(tmp_path / "photos", 2, apple="red"), "--backbone", "vit_tiny_patch16_224.ours"
    hub = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path}
    assert "learned apple" in process(*without("torch", "timm"), *command, cwd=tmp_path, **hub).out


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    return partial(in_hub_cache, tmp_path)


@pytest.mark.parametrize("save", [save_backbone, save_dinov2])
def test_a_model_finds_its_hub_backbone_again(hub, save, tmp_path, dataset):
    hub("someone/vit", save)
    must("train", "add", dataset / "train", "--model", tmp_path / "model", "--backbone", "someone/vit")
    model = Model.open(tmp_path / "model")
    assert (model.backbone.name, model.backbone.revision, model.backbone_file) == (
        "someone/vit",
        "a" * 40,
        None,
    )
    assert model.load_backbone().width == 64


@pytest.mark.parametrize(
    ("config", "message"),
    [({"model_type": "bert"}, "it is a bert"), ({"architecture": "resnet18"}, "a resnet18"), ({}, "has no")],
)
def test_another_network_is_refused_before_its_weights_are_fetched(hub, config, message):
    folder = hub("someone/other", lambda folder: folder)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(MoteError, match=f"someone/other does not describe .*{message}"):
        checkpoints.find_backbone("someone/other")


def test_a_pinned_backbone_is_known_by_its_hub_name(dinov2):
    assert checkpoints.find_backbone("facebook/dinov2-small") == dinov2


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
