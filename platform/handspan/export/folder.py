"""`handspan export`: a folder with the ONNX graph and the code that runs it, checked against the original."""

import json
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import handcore
from handcore import exported
from handcore.detector import Detector
from handcore.errors import InputError, RunError
from handcore.predictor import Predictor
from handdata.rendering.scene import Scene
from handspan.export.probe import probe_mm
from handspan.registry.models import Loaded

TOLERANCE_MM = 0.1
_DETECTOR_TOLERANCE = 0.02  # of a probability, and in pixels
_CACHES = shutil.ignore_patterns("__pycache__")


def require_free(out: Path) -> None:
    if out.exists() and not exported.is_export(out) and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an earlier export: give a new or empty folder")


def export(loaded: Loaded, out: Path) -> dict[str, Any]:
    """Nothing reaches `out` unless the graph agrees with the original."""
    from handnets.packaging.folder import predictor_of

    require_free(out)
    original = predictor_of(loaded.model, loaded.name, detector=loaded.detector)
    (graph, worst), detector = checked_graph(original), original.detector and _checked_detector_graph(original.detector)
    card = {
        "format_version": exported.FORMAT_VERSION,
        "model": loaded.name if loaded.name.startswith("models:") else Path(loaded.name).name,
        "parts": {"pose": _described(original)} | ({"finder": {}} if detector else {}),
        "agreement_mm": worst,
        "lineage": loaded.lineage.to_json(),
    }
    with tempfile.TemporaryDirectory() as temporary:
        draft = Path(temporary, "export")
        shutil.copytree(Path(__file__).with_name("files"), draft, ignore=_CACHES)
        shutil.copytree(handcore.__path__[0], draft / "handcore", ignore=_CACHES)
        (draft / exported.POSE_GRAPH).write_bytes(graph)
        if detector:
            (draft / exported.DETECTOR_GRAPH).write_bytes(detector)
        (draft / exported.CARD).write_text(json.dumps(card, indent=1), encoding="utf-8")
        try:
            shutil.copytree(draft, out, dirs_exist_ok=True)
            if not detector:  # an earlier export's
                (out / exported.DETECTOR_GRAPH).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error}") from None
    return {"model": loaded.name, "folder": str(out.resolve()), "agreement_mm": worst}


def checked_graph(original: Predictor) -> tuple[bytes, float]:
    """The graph of a predictor that runs on torch, and the largest distance between their joints in millimetres."""
    from handnets.packaging.backend import TorchBackend
    from handnets.packaging.graph import onnx_graph

    assert isinstance(original.backend, TorchBackend)
    expected, graph = probe_mm(original), onnx_graph(original.backend.model)
    worst = np.linalg.norm(probe_mm(replace(original, backend=exported.OnnxBackend(graph))) - expected, axis=-1).max()
    if worst > TOLERANCE_MM:
        raise RunError(f"as ONNX, {original.name} is up to {worst:.3g} mm from itself; the limit is {TOLERANCE_MM}")
    return graph, float(worst)


def _checked_detector_graph(detector: Detector) -> bytes:
    from handnets.packaging.backend import TorchDetectorBackend
    from handnets.packaging.graph import detector_graph

    if isinstance(detector.backend, exported.OnnxDetectorBackend):
        return detector.backend.graph
    assert isinstance(detector.backend, TorchDetectorBackend)
    graph, pictures = detector_graph(detector.backend.model), np.ascontiguousarray(Scene(0).render()[None, 32:192])
    worst = np.abs(exported.OnnxDetectorBackend(graph)(pictures) - detector.backend(pictures)).max()
    if not worst <= _DETECTOR_TOLERANCE:
        raise RunError(f"as ONNX, the finder is up to {worst:.3g} from itself; the limit is {_DETECTOR_TOLERANCE}")
    return graph


def _described(predictor: Predictor) -> dict[str, Any]:
    assert predictor.cost
    start = {name: row.tolist() for name, row in predictor.start.items()}
    return {"crop": asdict(predictor.crop), "start": start, "cost": asdict(predictor.cost)}


def on_onnx(predictor: Predictor, threads: int = 0) -> Predictor:
    """The same model on ONNX Runtime, converted and checked unless it is an export already."""
    backend = predictor.backend
    graph = backend.graph if isinstance(backend, exported.OnnxBackend) else checked_graph(predictor)[0]
    detector = predictor.detector and Detector(
        exported.OnnxDetectorBackend(_checked_detector_graph(predictor.detector), threads)
    )
    return replace(predictor, backend=exported.OnnxBackend(graph, threads), detector=detector)
