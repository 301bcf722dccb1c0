"""The pass of the experts to which a picture is routed."""

from onnx import TensorProto, helper

from mote_edge.export.builder import WeightsFile
from mote_edge.export.graph import Branch
from mote_edge.export.transformer import Transformer
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.runtime.encoder.backends.runner import EXPERT_INPUT


class ExpertGraph(Transformer):
    """Each image goes through the full expert that comes with it, so their number costs nothing."""

    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile, branch: Branch) -> None:
        super().__init__(backbone, precision, weights)
        g, bank = self._g, branch.bank
        self._inputs.append(helper.make_tensor_value_info(EXPERT_INPUT, TensorProto.INT32, ["batch"]))
        rows = g.op("Gather", g.whole_file("adapters", bank.rows, branch.file), EXPERT_INPUT)
        parts, x = self._split_bank(rows, bank), self._embed()
        for index in range(backbone.depth):
            # TensorRT 10 miscomputes one matrix-vector product after another, so two rows go on at the end.
            out, h = self._plain_block(x, index, backbone.tokens if index < backbone.depth - 1 else 2)
            read = h if branch.placement == "parallel" else out
            x = g.op("Add", out, self._adapted(read, parts, bank, -1))
        self._output(
            "experts", self._exact.norm_in_float32(g.slice(x, 1, 0, 1), backbone.weights.last_norm), 1
        )
