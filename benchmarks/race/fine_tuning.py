"""What a user would train in our place: a small CNN, all of it, on all classes at once."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from torch.nn import functional

from mote_edge import read_image
from mote_edge.runtime.system.progress import progress
from mote_edge.train.data.augmentation import Augmentation

CNNS = {"MobileNetV3": "mobilenetv3_large_100.ra_in1k", "ResNet-18": "resnet18.a1_in1k"}
SIZE = 224
_BATCH = 32


def normalised(pixels: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    scaled = (pixels - np.float32(255) * np.float32(mean)) / (255 * np.float32(std))
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2))


def fine_tuned(weights: str, classes: Sequence[Sequence[Path]], epochs: int, file: Path) -> torch.nn.Module:
    """Train it with the crops that our own adapters get, unless `file` has it from an earlier run."""
    torch.manual_seed(0)
    network = timm.create_model(weights, pretrained=True, num_classes=len(classes))
    if not file.exists():
        _train(network, [(path, label) for label, paths in enumerate(classes) for path in paths], epochs)
        torch.save(network.state_dict(), file)
    network.load_state_dict(torch.load(file))
    return network.eval()


def _train(network: torch.nn.Module, photos: Sequence[tuple[Path, int]], epochs: int) -> None:
    random, crop, config = np.random.default_rng(0), Augmentation(least_area=0.4), network.pretrained_cfg
    order = np.concatenate([random.permutation(len(photos)) for _ in range(epochs)])
    batches = np.array_split(order, math.ceil(len(order) / _BATCH))
    head = list(network.get_classifier().parameters())
    rest = [each for each in network.parameters() if id(each) not in set(map(id, head))]
    optimiser = torch.optim.AdamW([{"params": rest}, {"params": head}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [1e-3, 1e-2], len(batches), pct_start=0.15)
    network.to(memory_format=torch.channels_last)
    with progress("fine-tuning the CNN", len(batches)) as advance:
        for batch in batches:
            paths, labels = zip(*(photos[index] for index in batch), strict=True)
            pixels = np.stack([crop.apply(read_image(path), SIZE, random.integers(2**62)) for path in paths])
            with torch.autocast("cpu", enabled=torch.cpu.get_capabilities().get("avx512_bf16", False)):
                logits = network(torch.from_numpy(normalised(pixels, config["mean"], config["std"]))).float()
            functional.cross_entropy(logits, torch.tensor(labels), label_smoothing=0.1).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            advance(1)
