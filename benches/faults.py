"""Draws faults for an ONNX model's nodes. None changes a shape, so the damaged model still runs."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import onnx
from exact import Array, norm
from onnx import helper, numpy_helper

# How often each kind is drawn. The last two are nearly always gross, and say little about the limits.
KINDS = {
    "scaled weight": 0.3,
    "one weight element": 0.3,
    "scaled output": 0.2,
    "changed attribute": 0.1,
    "swapped operator": 0.1,
}
SWAPS = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "Erf": "Tanh", "Relu": "Abs"}


@dataclass
class Fault:
    """What runs in place of the node of the same name."""

    kind: str
    node: onnx.NodeProto
    # Private copies, so that other readers of a weight, and a Constant's dumped output, stay right.
    weights: dict[str, Array] = field(default_factory=dict)
    scale: float = 1


def change_attribute(node: onnx.NodeProto) -> bool:
    """Whether the node had an attribute that can be changed."""
    for attribute in node.attribute:
        if attribute.name == "pads" and attribute.ints[0] > 0 and node.op_type == "Conv":
            attribute.ints[0] += 1
            attribute.ints[len(attribute.ints) // 2] -= 1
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


def draw(
    kind: str, source: onnx.NodeProto, weights: dict[str, Array], unit: float, random: np.random.Generator
) -> Fault | None:
    """None if the node cannot have that kind. Sizes run from hidden in the rounding `unit` to plain."""
    fault = Fault(kind, node := deepcopy(source))
    error = float(random.choice([-1, 1]) * min(unit * 10 ** random.uniform(-0.7, 2.5), 0.3))
    if kind == "scaled output":
        fault.scale = 1 + error
    elif kind == "changed attribute":
        return fault if change_attribute(node) else None
    elif kind == "swapped operator":
        if node.op_type not in SWAPS:
            return None
        node.op_type = SWAPS[node.op_type]
    else:
        # A variance, the fifth input, must stay positive, and Resize's scales set a shape.
        inputs = node.input[: 1 if node.op_type == "Resize" else 4]
        slots = [slot for slot, name in enumerate(inputs) if name in weights and weights[name].size > 1]
        if not slots:
            return None
        slot = int(random.choice(slots))
        weight = weights[node.input[slot]].copy()
        if kind == "scaled weight":
            weight *= 1 + error
        else:
            weight.flat[random.integers(weight.size)] += error * norm(weight)
        node.input[slot] = f"{node.name}~weight"
        fault.weights[node.input[slot]] = weight
    return fault


def plant(
    nodes: list[onnx.NodeProto],
    makers: list[Callable[[onnx.NodeProto], Fault | None]],
    random: np.random.Generator,
) -> dict[str, Fault]:
    """Gives each maker a node of its own, by name."""
    faults: dict[str, Fault] = {}
    for make in makers:
        free = (nodes[index] for index in random.permutation(len(nodes)) if nodes[index].name not in faults)
        if fault := next(filter(None, map(make, free)), None):
            faults[fault.node.name] = fault
    return faults


def damaged(source: onnx.ModelProto, faults: dict[str, Fault]) -> onnx.ModelProto:
    """Every tensor of `source` keeps its name."""
    model = deepcopy(source)
    del model.graph.node[:]
    for node in source.graph.node:
        fault = faults.get(node.name, Fault("none", node))
        weights = dict(fault.weights)
        model.graph.node.append(fault.node)
        if fault.scale != 1:
            unscaled, factor = f"{node.name}~unscaled", f"{node.name}~scale"
            model.graph.node[-1].output[0] = unscaled
            model.graph.node.append(helper.make_node("Mul", [unscaled, factor], node.output[:1], factor))
            weights[factor] = np.array(fault.scale, np.float32)
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in weights.items()
        )
    return model
