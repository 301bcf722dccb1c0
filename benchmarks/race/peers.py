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
from benchmarks.race.fine_tuning import SIZE
from onnxruntime.quantization import quantize_dynamic

from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.network import Experts, Network
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.runtime.encoder.backends import openvino_runner
from mote_edge.train.fit.adapter import untrained_adapter

PLAIN, LOOP = "plain backbone", "one PyTorch pass an expert"


def session(graph: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    """Start ONNX Runtime as our own runner does."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def peers(scratch: Path, frame: np.ndarray, tasks: Sequence[int], threads: int) -> Iterator[Entrant]:
    images = np.ones((1, 3, SIZE, SIZE), np.float32)
    graphs = {"fp32": plain_graph(scratch), "int8": scratch / "plain-int8.onnx"}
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
        yield Entrant(LOOP, "fp32", "pytorch", papers_loop(count, frame), count)


def papers_loop(tasks: int, frame: np.ndarray) -> Callable[[], object]:
    backbone = Backbone(*find_backbone(DEFAULT_BACKBONE), SIZE)
    experts = Experts(Adapters.stack([untrained_adapter(backbone, 16)] * tasks))
    return torch.inference_mode()(partial(Network(backbone), backbone.preprocessing(frame)[None], experts))


def plain_graph(scratch: Path) -> Path:
    """Trace timm's network of the default backbone's shape. Its time does not depend on its weights."""
    architecture = find_backbone(DEFAULT_BACKBONE)[0].architecture
    return traced(
        timm.create_model(architecture, img_size=SIZE, num_classes=0).eval(), scratch / "plain.onnx"
    )


def traced(network: torch.nn.Module, path: Path) -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, SIZE, SIZE),)
        torch.onnx.export(network, example, path, input_names=["images"], opset_version=17, dynamo=False)
    return path
