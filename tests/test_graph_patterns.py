"""The graph stays clear of what TensorRT is known to miscompile."""

import onnx
import pytest

from mote_edge.runtime.package.bundle import Bundle


@pytest.mark.parametrize("kind", ["routed", "full"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_no_matrix_vector_product_feeds_another_product(bundles, kind, precision):
    model = onnx.load(Bundle.open(bundles(kind, precision)).graph)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in graph.value_info
    }
    after_one = set()
    for node in graph.node:
        fed = bool(after_one & set(node.input))
        assert not (fed and node.op_type == "MatMul"), node.output
        if fed or (node.op_type == "MatMul" and min(shapes[node.output[0]][-2:]) < 2):
            after_one.update(node.output)


def test_every_layer_normalisation_has_a_bias(bundle):
    model = onnx.load(Bundle.open(bundle).graph, load_external_data=False)
    assert {"dense", "close"} <= {each.name.partition("_")[0] for each in model.functions}
    nodes = [node for graph in (model.graph, *model.functions) for node in graph.node]
    assert {len(node.input) for node in nodes if node.op_type == "LayerNormalization"} == {3}
