"""Runs an ONNX graph whose inputs and outputs are named columns."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from bness.events.model import Columns
from bness.support.arrays import Array
from bness.support.errors import BnessError

_BLOCK = 2048
"""Rows in each call. Padding to it keeps a row's last bit the same whatever rows surround it."""


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread: bness runs in parallel over chunks, not inside a graph."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise BnessError(f"one of its networks is damaged ({str(error)[:200]}).") from None


class Network:
    """A feed-forward network, with its input scaling inside."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        self.inputs: list[str] = [node.name for node in self._session.get_inputs()]
        self.outputs: list[str] = [node.name for node in self._session.get_outputs()]

    def __call__(self, features: Mapping[str, Array]) -> Columns:
        """The output columns. Inputs bind by name, and other columns are ignored."""
        if missing := [name for name in self.inputs if name not in features]:
            raise BnessError(f"The network needs the inputs {', '.join(missing)}.")
        rows = len(features[self.inputs[0]])
        padded = np.zeros((len(self.inputs), -(-rows // _BLOCK) * _BLOCK), np.float32)
        for row, name in zip(padded, self.inputs, strict=True):
            row[:rows] = features[name]
        results = np.empty((len(self.outputs), padded.shape[1]), np.float32)
        for start in range(0, rows, _BLOCK):
            block = slice(start, start + _BLOCK)
            feed = dict(zip(self.inputs, padded[:, block], strict=True))
            results[:, block] = self._session.run(None, feed)
        return dict(zip(self.outputs, results[:, :rows], strict=True))
