"""What runs a network: any callable from pictures and a state to named arrays. ONNX Runtime is one."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import cv2
import numpy as np

Arrays = dict[str, np.ndarray]
Backend = Callable[[np.ndarray, Arrays], Arrays]  # from [N, H, W, 3] uint8 RGB, and [N, width] for each state
STATE, NEXT = "state_", "next_"  # a state's name has these before it, as a graph's input and as an output
_VNNI = (23, 28)  # CV_CPU_AVX_512VNNI and CV_CPU_AVX_VNNI, which OpenCV does not name in Python


@dataclass(frozen=True)
class OnnxBackend:
    graph: bytes
    threads: int = 0  # 0: every core
    # An int8 graph scales its activations by their range over the batch, so each picture runs alone: its answer must
    # not depend on who else was served.
    batches: bool = True

    def __call__(self, pictures: np.ndarray, state: Arrays) -> Arrays:
        inputs = {self._names[0]: pictures} | {STATE + name: value for name, value in state.items()}
        if self.batches or len(pictures) == 1:
            outputs = self.session.run(None, inputs)
        else:
            rows = ({name: value[[at]] for name, value in inputs.items()} for at in range(len(pictures)))
            outputs = map(np.concatenate, zip(*(self.session.run(None, row) for row in rows), strict=True))
        return dict(zip(self._names[1:], outputs, strict=True))

    @cached_property
    def session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # errors; it warns of constants that a branch leaves unused
        options.intra_op_num_threads = self.threads
        # Decoding needs the cores too, so threads spin only within a run, and never if they were given a share.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0" if self.threads else "1")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # On an x86 processor without VNNI the fast int8 product can overflow. The safe one takes two thirds longer.
        if not any(map(cv2.checkHardwareSupport, _VNNI)):
            options.add_session_config_entry("session.x64quantprecision", "1")
        return onnxruntime.InferenceSession(self.graph, options, providers=["CPUExecutionProvider"])

    @cached_property
    def _names(self) -> list[str]:
        """Of the pictures, then of each output."""
        return [one.name for one in (self.session.get_inputs()[0], *self.session.get_outputs())]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
