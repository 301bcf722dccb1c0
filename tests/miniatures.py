"""Miniature backbones, photos and videos."""

import json
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
import safetensors.torch
import timm
import torch

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import CNN_FILE, find_backbone, find_cnn
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.backbone.reading import PLAIN
from mote_edge.runtime.integrations.video import open_video
from mote_edge.train.data.loading import Loader
from mote_edge.train.fit.adapter import fit_adapter, untrained_adapter

SIZE = 32
COLOURS = {  # blue, green, red
    "red": (30, 30, 220),
    "green": (30, 220, 30),
    "blue": (220, 30, 30),
    "yellow": (30, 220, 220),
    "cyan": (220, 220, 30),
    "pink": (220, 30, 220),
}


def save_backbone(folder, seed=0, **changes):
    """Save a random timm ViT as timm's own `save_for_hf` lays it out."""
    arguments = {"img_size": SIZE, "patch_size": 8, "embed_dim": 64, "depth": 5, "num_heads": 2}
    arguments = {**arguments, "init_values": 0.5, **changes}
    torch.manual_seed(seed)
    vit = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments)
    state = {key: value + 0.05 * torch.randn_like(value) for key, value in vit.state_dict().items()}
    folder.mkdir(parents=True)
    safetensors.torch.save_file(state, folder / "model.safetensors")
    pretrained = {"input_size": [3, SIZE, SIZE], "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.25, 0.3]}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments, "pretrained_cfg": pretrained}
    (folder / "config.json").write_text(json.dumps(config))
    return save_cnn(folder)


def save_cnn(folder):
    """Put a random MobileNetV3 beside a backbone, with one narrow block in each stage."""
    random, state = np.random.default_rng(0), {}

    def convolution(name, outputs, inputs, kernel=1, norm=None):
        weight = random.normal(0, (2 / inputs) ** 0.5 / kernel, (outputs, inputs, kernel, kernel))
        state.update({f"{name}.weight": weight, f"{norm or name}.bias": random.normal(0, 0.1, outputs)})
        if norm:
            parts = {"weight": 1.0, "running_mean": 0.0, "running_var": 1.0}
            state.update({f"{norm}.{part}": np.full(outputs, value) for part, value in parts.items()})

    convolution("conv_stem", 8, 3, 3, "bn1")
    convolution("blocks.0.0.conv_dw", 8, 1, 3, "blocks.0.0.bn1")
    convolution("blocks.0.0.conv_pw", 8, 8, 1, "blocks.0.0.bn2")
    for stage, (inputs, outputs) in enumerate(pairwise((8, 12, 16, 16, 16, 24)), 1):
        block = f"blocks.{stage}.0."
        convolution(block + "conv_pw", 16, inputs, 1, block + "bn1")
        convolution(block + "conv_dw", 16, 1, 3, block + "bn2")
        convolution(block + "conv_pwl", outputs, 16, 1, block + "bn3")
    convolution("blocks.5.0.se.conv_reduce", 8, 16)
    convolution("blocks.5.0.se.conv_expand", 16, 8)
    convolution("blocks.6.0.conv", 32, 24, 1, "blocks.6.0.bn1")
    safetensors.numpy.save_file(
        {key: each.astype(np.float32) for key, each in state.items()}, folder / CNN_FILE
    )
    return folder


def save_dinov2(folder):
    """Save a random DINOv2 as transformers does, which is read without torch."""
    import transformers

    shape = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2, "patch_size": 8}
    torch.manual_seed(0)
    config = transformers.Dinov2Config(initializer_range=0.1, image_size=SIZE, **shape)
    transformers.Dinov2Model(config).save_pretrained(folder)
    return save_cnn(folder)


def load_backbone(name, size=SIZE, reading=PLAIN):
    spec, weights = find_backbone(str(name))
    return Backbone(spec, weights, size, reading, find_cnn(spec, weights) if reading.centre_means else None)


def timm_tokens(folder, pixels):
    """Give timm's own network for a saved miniature, and the tokens that enter its first block."""
    config = json.loads((folder / "config.json").read_text())
    vit = timm.create_model(
        config["architecture"], num_classes=0, **config["model_args"], dynamic_img_size=True
    )
    vit.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    mean, std = (torch.tensor(config["pretrained_cfg"][key]) for key in ("mean", "std"))
    images = ((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
    vit.eval().requires_grad_(False)
    return vit, vit.norm_pre(vit._pos_embed(vit.patch_embed(images)))


def random_adapters(backbone, experts, rank=4, spread=0.3):
    """Adapters that move the features far, as trained ones of a few steps would not."""
    torch.manual_seed(1)
    blank = untrained_adapter(backbone, rank)
    return Adapters(*(spread * torch.randn(experts, *part.shape[1:]).numpy() for part in blank))


def extract_features(backbone, adapters, pixels, placement="parallel"):
    return Network(backbone).features(pixels, adapters and Experts(adapters, placement))


def fit(backbone, job, compute, advance=lambda _: None):
    return fit_adapter(Network(backbone), Loader(backbone.preprocessing, compute), job, compute, advance)


def random_pixels(images, size=SIZE):
    return np.random.default_rng(0).integers(256, size=(images, size, size, 3), dtype=np.uint8)


def picture(colour, seed=0):
    noise = np.random.default_rng(seed).normal(0, 20, (48, 64, 3))
    return np.clip(noise + COLOURS[colour], 0, 255).astype(np.uint8)


def write_photo(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower().replace("jfif", "jpg"), image)[1].tobytes())
    return path


def write_classes(folder, colours, photos=4, seed=0):
    for colour in colours:
        for index in range(photos):
            write_photo(folder / colour / f"{index}.png", picture(colour, seed + index))
    return folder


def write_video(path, colours):
    writer = open_video(path, 10, picture("red"))
    for colour in colours:
        writer.write(picture(colour, seed=99))
    writer.release()
    return path


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def manifest(folder):
    return json.loads((folder / "manifest.json").read_bytes())
