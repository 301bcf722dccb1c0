"""What users would run in our place. The plain networks are timed with no resizing and no decision."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from benchmarks.race.entrant import Entrant
from onnxruntime.quantization import quantize_dynamic

from mote_edge import read_image
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.runtime.backends import openvino_runner
from mote_edge.runtime.classes.features import unit
from mote_edge.runtime.media.folders import find_classes
from mote_edge.runtime.media.resizing import resize_and_crop
from mote_edge.train.fit.adapter import untrained_adapter

PLAIN, LOOP, CNN = "plain backbone", "one PyTorch pass an expert", "resnet18 with class means"
SIZE = 224


def session(graph: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    """Start ONNX Runtime as our own runner does."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def peers(
    scratch: Path, frame: np.ndarray, tasks: Sequence[int], threads: int, data: Path | None
) -> Iterator[Entrant]:
    backbone = Backbone(*find_backbone(DEFAULT_BACKBONE), SIZE)
    pixels = resize_and_crop(frame, SIZE, backbone.spec.crop_fraction)[None]
    images = _normalised(pixels, backbone.spec.mean, backbone.spec.std)
    graphs = {
        "fp32": _traced(_plain_vit(backbone), scratch / "plain.onnx"),
        "int8": scratch / "plain-int8.onnx",
    }
    logging.disable(logging.WARNING)
    quantize_dynamic(*graphs.values(), ["MatMul"], per_channel=True, reduce_range=True)
    logging.disable(logging.NOTSET)
    core = openvino_runner.require().Core()
    for precision, graph in graphs.items():
        yield Entrant(
            PLAIN, precision, "onnxruntime", partial(session(graph, threads).run, None, {"images": images})
        )
        compiled = core.compile_model(str(graph), "CPU", openvino_runner.cpu_settings(threads))
        yield Entrant(PLAIN, precision, "openvino", partial(compiled, [images]))
    for count in tasks:
        experts = Experts(Adapters.stack([untrained_adapter(backbone, "full", 16)] * count))
        loop = torch.inference_mode()(partial(Network(backbone), pixels, experts))
        yield Entrant(LOOP, "fp32", "pytorch", loop, count)
    yield _cnn(scratch, frame, threads, data)


def _plain_vit(backbone: Backbone) -> torch.nn.Module:
    """Give timm's network of the same shape. Its time does not depend on its weights."""
    return timm.create_model(backbone.spec.architecture, img_size=SIZE, num_classes=0).eval()


def _cnn(scratch: Path, frame: np.ndarray, threads: int, data: Path | None) -> Entrant:
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    config, running = network.pretrained_cfg, session(_traced(network, scratch / "cnn.onnx"), threads)

    def feature(picture: np.ndarray) -> np.ndarray:
        pixels = resize_and_crop(picture, SIZE, config["crop_pct"])[None]
        return running.run(None, {"images": _normalised(pixels, config["mean"], config["std"])})[0][0]

    label = data and _class_means(feature, data / "train")
    return Entrant(CNN, "fp32", "onnxruntime", partial(label or feature, frame), label=label)


def _class_means(feature: Callable[[np.ndarray], np.ndarray], folder: Path) -> Callable[[np.ndarray], str]:
    classes = find_classes(folder)
    means = [np.mean([feature(read_image(path)) for path in paths], axis=0) for paths in classes.values()]
    names, prototypes = list(classes), unit(np.stack(means))
    return lambda picture: names[int((prototypes @ feature(picture)).argmax())]


def _normalised(pixels: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    scaled = (pixels - np.float32(255) * np.float32(mean)) / (255 * np.float32(std))
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2))


def _traced(network: torch.nn.Module, path: Path) -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, SIZE, SIZE),)
        torch.onnx.export(network, example, path, input_names=["images"], opset_version=17, dynamo=False)
    return path
