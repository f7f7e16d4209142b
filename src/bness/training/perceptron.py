"""A tanh network with its input scaling, and its ONNX form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from bness.events.model import Columns
from bness.support.arrays import Array
from bness.support.errors import require

Output = Literal["signed", "probability"] | tuple[str, ...]
"""One ``score`` from -1 to 1 (2p - 1), one from 0 to 1, or a named probability for each class."""

_OPSET, _IR_VERSION = 17, 8


@dataclass(frozen=True)
class Perceptron:
    """Inputs are compressed as sign(x) log(1 + |x| / knee), where they have a knee, and scaled."""

    inputs: tuple[str, ...]
    knee: Array
    """0 for an input that is not compressed."""
    gain: Array
    shift: Array
    layers: list[tuple[Array, Array]]
    """Weights, as inputs by outputs, and biases."""

    @classmethod
    def new(
        cls,
        knees: Mapping[str, float | None],
        features: Columns,
        widths: Sequence[int],
        rng: np.random.Generator,
    ) -> Self:
        """Random weights, and the scaling that gives `features` mean 0 and width 1."""
        knee = np.array([knee or 0 for knee in knees.values()], np.float32)
        values = cls(tuple(knees), knee, np.ones_like(knee), np.zeros_like(knee), []).scaled(
            features
        )
        mean, width = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        # An input that never varied can have taught the network nothing, so it is switched off.
        gain = np.where(width > 1e-6, 1 / np.maximum(width, 1e-6), 0).astype(np.float32)
        layers = [
            (rng.normal(0, n**-0.5, (n, m)).astype(np.float32), np.zeros(m, np.float32))
            for n, m in pairwise([len(knee), *widths])
        ]
        return cls(tuple(knees), knee, gain, (-mean * gain).astype(np.float32), layers)

    def scaled(self, features: Columns) -> Array:
        """The matrix that the first layer sees, a row for each example."""
        matrix = np.empty((len(features[self.inputs[0]]), len(self.inputs)), np.float32)
        for k, name in enumerate(self.inputs):
            values = np.asarray(features[name], np.float32)
            if self.knee[k]:
                values = np.sign(values) * np.log1p(np.abs(values) / self.knee[k])
            matrix[:, k] = values * self.gain[k] + self.shift[k]
        return matrix

    def to_onnx(self, output: Output) -> bytes:
        """A graph with a named 1-D input for each feature, and a named 1-D output for each result.

        Examples run along the rows of every matrix, so that stacking the inputs is a plain copy.
        """
        onnx = require("onnx", "train")
        nodes: list[Any] = []
        constants: list[Any] = []

        def constant(name: str, value: Any, kind: type = np.float32) -> str:
            constants.append(onnx.numpy_helper.from_array(np.asarray(value, kind), name))
            return name

        def node(operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
            name = name or f"step_{len(nodes)}"
            nodes.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
            return name

        first, one = constant("first_axis", [0], np.int64), constant("one", 1)
        raw = node("Concat", *(node("Unsqueeze", name, first) for name in self.inputs), axis=0)
        soft = self.knee > 0
        ratio = node(
            "Mul", node("Abs", raw), constant("per_knee", (soft / (self.knee + ~soft))[:, None])
        )
        squeezed = node("Mul", node("Sign", raw), node("Log", node("Add", ratio, one)))
        x = node("Add", squeezed, node("Mul", raw, constant("is_linear", ~soft[:, None])))
        x = node("Mul", x, constant("gain", self.gain[:, None]))
        x = node("Add", x, constant("shift", self.shift[:, None]))
        for k, (weights, bias) in enumerate(self.layers):
            x = node("MatMul", constant(f"weights_{k}", weights.T), node("Tanh", x) if k else x)
            x = node("Add", x, constant(f"bias_{k}", bias[:, None]))
        if output == "signed":
            x = node("Tanh", node("Mul", x, constant("half", 0.5)))
        else:
            x = node("Sigmoid", x) if output == "probability" else node("Softmax", x, axis=0)
        names = ("score",) if isinstance(output, str) else output
        for k, name in enumerate(names):
            node("Gather", x, constant(f"row_{k}", k, np.int64), name=name, axis=0)

        def columns(names: Sequence[str]) -> list[Any]:
            return [onnx.helper.make_tensor_value_info(name, 1, ["rows"]) for name in names]

        graph = onnx.helper.make_graph(
            nodes, "bness", columns(self.inputs), columns(names), constants
        )
        opsets = [onnx.helper.make_opsetid("", _OPSET)]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    @classmethod
    def from_onnx(cls, graph: bytes) -> Self:
        """The network that `to_onnx` wrote."""
        onnx = require("onnx", "train")
        stored = onnx.load_from_string(graph).graph
        named = {item.name: onnx.numpy_helper.to_array(item) for item in stored.initializer}
        per_knee = named["per_knee"][:, 0]
        depth = sum(name.startswith("weights_") for name in named)
        return cls(
            tuple(item.name for item in stored.input),
            np.divide(1, per_knee, out=np.zeros_like(per_knee), where=per_knee > 0),
            named["gain"][:, 0],
            named["shift"][:, 0],
            [(named[f"weights_{k}"].T, named[f"bias_{k}"][:, 0]) for k in range(depth)],
        )
