"""Loading an export: a `Predictor` on ONNX Runtime, which is imported on first use."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from handcore.crop import CropSettings
from handcore.detector import Detector
from handcore.errors import InputError
from handcore.lineage import Lineage
from handcore.predictor import Arrays, Cost, Predictor

FORMAT_VERSION = 3  # 2 has no detector and no upright crops; 1 has no state and no cost either
CARD = "export.json"
POSE_GRAPH, DETECTOR_GRAPH = "pose.onnx", "finder.onnx"


@dataclass(frozen=True)
class _Onnx:
    graph: bytes
    threads: int = 0  # 0: every core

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
        return onnxruntime.InferenceSession(self.graph, options, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        return {"graph": self.graph, "threads": self.threads}


class OnnxBackend(_Onnx):
    def __call__(self, crops: np.ndarray, state: Arrays) -> Arrays:
        inputs = {"crops": crops} | {f"state_{name}": value for name, value in state.items()}
        return dict(zip(self._outputs, self.session.run(self._outputs, inputs), strict=True))

    @cached_property
    def _outputs(self) -> list[str]:
        return [output.name for output in self.session.get_outputs()]


class OnnxDetectorBackend(_Onnx):
    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"pictures": pictures})[0]


def is_export(folder: Path) -> bool:
    return (folder / CARD).is_file()


def load(folder: str | Path, threads: int = 0) -> Predictor:
    folder = Path(folder)
    try:
        card = json.loads((folder / CARD).read_bytes())
        if card["format_version"] > FORMAT_VERSION:
            raise ValueError(f"its format {card['format_version']} is newer than this Handspan; upgrade")
        pose = card["parts"]["pose"]
        crop, cost = CropSettings(**pose["crop"]), Cost(**pose["cost"]) if "cost" in pose else None
        start = {name: np.array(value, np.float32) for name, value in pose.get("start", {}).items()}
        backend = OnnxBackend((folder / POSE_GRAPH).read_bytes(), threads)
        backend(np.zeros((1, crop.size, crop.size, 3), np.uint8), {name: row[None] for name, row in start.items()})
        detector = None
        if "finder" in card["parts"]:
            detector = Detector(OnnxDetectorBackend((folder / DETECTOR_GRAPH).read_bytes(), threads))
            detector.find(np.zeros((32, 32, 3), np.uint8))
        return Predictor(backend, crop, card["model"], Lineage.from_json(card["lineage"]), start, cost, detector)
    except ImportError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{folder} is not a usable export: {error}") from error
