"""The least time that a graph could take: its multiplications, at the rate of one large matrix product."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from benchmarks.race.entrant import Entrant
from benchmarks.race.peers import session
from onnx import helper, numpy_helper

PRODUCT = "matrix product"
_SIDE = 1024
PRODUCT_OPERATIONS = 2 * _SIDE**3


def products(threads: int) -> Iterator[Entrant]:
    random = np.random.default_rng(0)
    for precision, op, left, right in (
        ("fp32", "MatMul", np.float32, np.float32),
        ("int8", "MatMulInteger", np.uint8, np.int8),
    ):
        rows, weights = (random.integers(64, size=(_SIDE, _SIDE)).astype(kind) for kind in (left, right))
        given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(rows.dtype), rows.shape)
        node, result = helper.make_node(op, ["x", "w"], ["y"]), helper.make_empty_tensor_value_info("y")
        graph = helper.make_graph([node], op, [given], [result], [numpy_helper.from_array(weights, "w")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        running = session(model.SerializeToString(), threads)
        yield Entrant(PRODUCT, precision, "onnxruntime", partial(_product, running, rows))


def _product(running: object, rows: np.ndarray) -> None:
    running.run(None, {"x": rows})


def operations(path: Path) -> Counter[str]:
    """Count the multiplications and additions of one picture's matrix products, by precision."""
    model = onnx.load(path, load_external_data=False)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    shapes |= {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in graph.value_info
    }
    counts: Counter[str] = Counter()
    for node in graph.node:
        if node.op_type in ("MatMul", "MatMulInteger", "Conv"):
            summed = (
                math.prod(shapes[node.input[1]][1:]) if node.op_type == "Conv" else shapes[node.input[0]][-1]
            )
            results = math.prod(shapes[node.output[0]])
            assert summed * results, f"the shapes of {node.output[0]} are not known"
            counts["int8" if node.op_type == "MatMulInteger" else "fp32"] += 2 * summed * results
    return counts
