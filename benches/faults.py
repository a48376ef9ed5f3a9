"""Plants faults in an ONNX model. None changes a shape, so the damaged model still runs."""

from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

KINDS = ["scaled weight", "one weight element", "changed attribute", "swapped operator"]
SWAPS = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "Erf": "Tanh", "Relu": "Abs"}


def change_attribute(node: onnx.NodeProto) -> bool:
    """Whether the node had an attribute that can be changed."""
    for attribute in node.attribute:
        if attribute.name == "pads" and attribute.ints[0] > 0:
            attribute.ints[:] = [
                attribute.ints[0] + 1,
                attribute.ints[1],
                attribute.ints[2] - 1,
                attribute.ints[3],
            ]
        elif attribute.name == "epsilon":
            attribute.f *= 100
        elif attribute.name == "alpha":
            attribute.f *= 1.05
        elif attribute.name == "axis" and node.op_type == "Softmax":
            attribute.i -= 1
        else:
            continue
        return True
    return False


def damage(weight: onnx.TensorProto, kind: str, random: np.random.Generator) -> None:
    """Sizes are spread over orders of magnitude, from hidden in rounding to plain."""
    array, sign = numpy_helper.to_array(weight).copy(), random.choice([-1, 1])
    if kind == "scaled weight":
        array *= 1 + sign * 10 ** random.uniform(-2.5, -0.3)
    else:
        array.flat[random.integers(array.size)] += sign * array.std() * 10 ** random.uniform(0, 2)
    weight.CopyFrom(numpy_helper.from_array(array, weight.name))


def plant(
    model: onnx.ModelProto, floats: set[str], count: int, random: np.random.Generator
) -> dict[str, str]:
    """Damages `count` of the nodes that compute one of `floats`. Returns each one's kind of fault."""
    readers = Counter(name for node in model.graph.node for name in node.input)
    weights = {
        it.name: it for it in model.graph.initializer if readers[it.name] == 1 and np.prod(it.dims) > 1
    }
    nodes = [node for node in model.graph.node if node.output[0] in floats]
    planted: dict[str, str] = {}
    for kind in (KINDS[index] for index in random.integers(len(KINDS), size=count)):
        for node in (nodes[index] for index in random.permutation(len(nodes))):
            # A variance must stay positive.
            own = [weights[name] for name in node.input if name in weights and "running_var" not in name]
            if node.name in planted:
                continue
            if kind == "swapped operator" and node.op_type in SWAPS:
                node.op_type = SWAPS[node.op_type]
            elif "weight" in kind and own:
                damage(own[random.integers(len(own))], kind, random)
            elif kind != "changed attribute" or not change_attribute(node):
                continue
            planted[node.name] = kind
            break
    return planted
