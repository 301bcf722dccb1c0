"""A bundle's one ONNX file. Its graph is the full pass, and its functions are the other passes.

They read the graph's own weights, so those are stored once, and any ONNX tool sees a plain model.
"""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from mote_edge.export.bank import Bank
from mote_edge.export.builder import WeightsFile
from mote_edge.export.cnn_graphs import CnnGraph, SmallGraph
from mote_edge.export.expert_graph import ExpertGraph
from mote_edge.export.graph import Branch, Graph
from mote_edge.export.layers import INT8_FROM_FP32
from mote_edge.export.object_graphs import BoxesGraph, CloseGraph, DenseGraph
from mote_edge.export.pass_graph import INPUT, PassGraph
from mote_edge.export.probes import probe_pixels
from mote_edge.export.reference import in_numpy
from mote_edge.export.surface_graph import SurfaceGraph
from mote_edge.models.backbone.adapters import Adapters
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.recipe import ExpertSettings
from mote_edge.runtime.encoder.backends.runner import EXPERT_INPUT
from mote_edge.runtime.heads.find.passes import CLOSE_SIDE, CNN_SIZE, DENSE_SIDE
from mote_edge.runtime.heads.inspect import surface
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.package.staging import Staging
from mote_edge.runtime.system.types import Arrays, Json

_DOMAIN = "mote-edge"
_LEAST_INT8_WIDTH = 192
"""A narrower backbone spends its time elsewhere than in its products."""


class _Pass(NamedTuple):
    backbone: Backbone
    graph: Callable[[Backbone, str, WeightsFile], PassGraph]

    @property
    def is_cnn(self) -> bool:
        return isinstance(self.graph, type) and issubclass(self.graph, CnnGraph)


@dataclass(frozen=True)
class Passes:
    """What a bundle's graph is written from."""

    backbone: Backbone
    precision: str
    """Where it is "auto", fp32, with an int8 form of each pass for CPUs."""
    settings: ExpertSettings
    adapters: Adapters | None = None
    torch: bool = True
    """Whether the probes' outputs come from PyTorch. A device has only ONNX's own evaluator."""

    def stage(self, staging: Staging, earlier: Bundle | None = None) -> Json:
        """Add the graph, its weights and its probes to a bundle, and give the manifest's entries for them."""
        precision, file = "fp32" if self.precision == "auto" else self.precision, WeightsFile()
        branch, listed = self._stage_bank(staging, precision)
        passes, precisions = self._passes(branch), {"function": precision}
        if self.precision == "auto" and self.backbone.width >= _LEAST_INT8_WIDTH:
            precisions["int8"] = INT8_FROM_FP32
        graphs = {
            name: {
                key: each.graph(each.backbone, own, file)
                for key, own in precisions.items()
                if key == "function" or not each.is_cnn
            }
            for name, each in passes.items()
        }
        weights_file = staging.add("backbone", ".data", file.content)
        model, entries = graphs["full"]["function"].finish(weights_file), {}
        main_id = _digest(model)
        for name, forms in graphs.items():
            entry: Json = {"size": passes[name].backbone.preprocessing.size, "int8": None}
            entry["outputs"] = {output: output for output in forms["function"].output_names}
            for key, graph in forms.items():
                if (name, key) != ("full", "function"):
                    model.functions.append(_as_function(name, graph.finish(weights_file), model))
                    entry[key] = model.functions[-1].name
            kept = _kept_probe(staging, earlier, name, entry)
            entries[name] = entry | {"probe": kept or self._stage_probe(staging, name, passes[name])}
        full, spec = entries.pop("full"), self.backbone.spec
        return {
            "precision": precision,
            "auto_precision": self.precision == "auto",
            "experts": self.settings.experts,
            "backbone": {"name": spec.name, "sha256": spec.sha256, "file": weights_file},
            "preprocessing": asdict(self.backbone.preprocessing),
            "graph": {
                "file": staging.add("graph", ".onnx", model.SerializeToString()),
                "id": main_id,
                "input": INPUT,
                "outputs": full["outputs"],
                "int8": full["int8"],
            },
            "passes": entries,
            "adapters": listed,
            "probe": full["probe"],
        }

    def _passes(self, branch: Branch | None) -> dict[str, _Pass]:
        """List the passes. The experts' comes last, so that it moves nothing in the backbone's file."""
        backbone, routed = self.backbone, self.settings.routed
        passes = {
            "full": _Pass(backbone, partial(Graph, branch=None if routed else branch)),
            "dense": _Pass(backbone.plain(DENSE_SIDE), DenseGraph),
            "close": _Pass(backbone.plain(CLOSE_SIDE), CloseGraph),
        }
        if small := backbone.for_small_pass():
            passes["small"] = _Pass(small, SmallGraph)
        if backbone.cnn:
            passes["boxes"] = _Pass(backbone.for_cnn(CNN_SIZE), BoxesGraph)
            passes[surface.PASS] = _Pass(backbone.for_cnn(surface.SIDE), SurfaceGraph)
        if routed and branch:
            passes["experts"] = _Pass(backbone.for_routed_experts(), partial(ExpertGraph, branch=branch))
        return passes

    def _stage_bank(self, staging: Staging, precision: str) -> tuple[Branch | None, Json | None]:
        if not self.adapters:
            return None, None
        bank = Bank.of(self.adapters, np.float16 if precision == "fp16" else np.float32)
        file = staging.add("adapters", ".data", np.ascontiguousarray(bank.rows).data.cast("B"))
        slices = [
            {"sha256": hashlib.sha256(row.data).hexdigest(), "offset": at * row.nbytes, "bytes": row.nbytes}
            for at, row in enumerate(bank.rows)
        ]
        branch = Branch(bank, file, self.settings.placement)
        return branch, {"file": file, "slices": slices}

    def _stage_probe(self, staging: Staging, name: str, each: _Pass) -> Json:
        inputs: Arrays = {INPUT: probe_pixels(each.backbone.preprocessing.size)}
        if self.adapters and name == "experts":
            inputs[EXPERT_INPUT] = np.array([0, self.adapters.experts - 1], np.int32)
        if self.torch and not each.is_cnn:
            outputs = self._in_torch(name, each.backbone, inputs)
        else:
            outputs = in_numpy(each.graph(each.backbone, "fp32", WeightsFile()), inputs[INPUT])
        if name not in ("full", "small", "experts"):  # the others give every token
            outputs = {key: part.astype(np.float16) for key, part in outputs.items()}
        return {
            "inputs": staging.add_arrays("probe-inputs", inputs),
            "outputs": staging.add_arrays("probe-outputs", outputs),
        }

    def _in_torch(self, name: str, backbone: Backbone, inputs: Arrays) -> Arrays:
        from mote_edge.models.backbone.network import Experts, Network

        network, pixels, settings = Network(backbone), inputs[INPUT], self.settings
        if name in ("dense", "close"):
            return network.dense(pixels) if name == "dense" else network.close(pixels)
        if self.adapters and name == "experts":
            experts = Experts(self.adapters.part(inputs[EXPERT_INPUT].tolist()), settings.placement)
            return {"experts": network.features(pixels, experts).experts.diagonal().T[:, None]}
        adapters = None if settings.routed else self.adapters
        features = network.features(pixels, adapters and Experts(adapters, settings.placement))
        return {key: part for key, part in features.arrays().items() if part.size}


def _digest(model: onnx.ModelProto) -> str:
    """Hash a graph. That covers its weights too, as it names their files by their hashes."""
    return hashlib.sha256(model.SerializeToString()).hexdigest()[:16]


def _as_function(name: str, model: onnx.ModelProto, main: onnx.ModelProto) -> onnx.FunctionProto:
    """Turn a pass into a function, which takes the weights that it shares with `main` as inputs."""
    graph = model.graph
    shared = {tensor.name for tensor in main.graph.initializer if tensor.external_data}
    own = (tensor for tensor in graph.initializer if tensor.name not in shared)
    function = helper.make_function(
        _DOMAIN,
        f"{name}_{_digest(model)}",
        [
            *(each.name for each in graph.input),
            *(each.name for each in graph.initializer if each.name in shared),
        ],
        [each.name for each in graph.output],
        [*(helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in own), *graph.node],
        model.opset_import,
    )
    function.value_info.extend([*graph.input, *graph.output])
    return function


def _kept_probe(staging: Staging, earlier: Bundle | None, name: str, entry: Json) -> Json | None:
    """Stage again the probes of a pass that is unchanged. Made anew, they might differ in their last bits."""
    if not earlier or not (old := earlier.passes.get(name)) or old["function"] != entry["function"]:
        return None
    kept = all(staging.keep(file, earlier.manifest["files"][file]) for file in old["probe"].values())
    return old["probe"] if kept else None
