"""The model folder: safetensors weights and one JSON file. Loading needs no network and runs no stored code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import safetensors.torch

from handcore.detector import Detector
from handcore.errors import InputError
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handnets.catalog import MODELS
from handnets.contract import PoseModel
from handnets.detector.model import DetectorNet
from handnets.detector.settings import DetectorSettings
from handnets.loop.checkpoint import plain_tensors
from handnets.packaging.backend import TorchBackend, TorchDetectorBackend, counted_cost

FORMAT_VERSION = 2  # 1 names its training groups
CARD = "model.json"


def save_model(model: PoseModel, folder: Path, lineage: Lineage, detector: DetectorNet | None = None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, network in (("pose", model), ("finder", detector)):
        if network:
            (folder / f"{name}.safetensors").write_bytes(safetensors.torch.save(plain_tensors(network.state_dict())))
    pose = {
        "settings": asdict(model.settings),  # type: ignore[call-overload]
        "crop": asdict(model.crop),
        "template_mm": model.template_mm.tolist(),
    }
    parts = {"pose": pose} | ({"finder": {"settings": asdict(detector.settings)}} if detector else {})
    card = {"format_version": FORMAT_VERSION, "parts": parts, "lineage": lineage.to_json()}
    (folder / CARD).write_text(json.dumps(card, indent=1), encoding="utf-8")


def load_model(folder: Path) -> tuple[PoseModel, Lineage]:
    """The pose model, in eval mode on the CPU, and its lineage."""
    with _card(folder) as card:
        settings = card["parts"]["pose"]["settings"]
        model = _from_json(MODELS[settings["kind"]], settings).build(fresh=False)
        model.load_state_dict(safetensors.torch.load_file(folder / "pose.safetensors"))
        return model.eval(), Lineage.from_json(card["lineage"])


def load_detector(folder: Path) -> DetectorNet | None:
    with _card(folder) as card:
        if "finder" not in card["parts"]:
            return None
        detector = DetectorSettings(**card["parts"]["finder"]["settings"]).build(fresh=False)
        detector.load_state_dict(safetensors.torch.load_file(folder / "finder.safetensors"))
        return detector.eval()


def predictor_of(
    model: PoseModel, name: str = "", lineage: Lineage | None = None, detector: DetectorNet | None = None
) -> Predictor:
    start = {key: value[0].cpu().numpy() for key, value in model.start().items()}
    detecting = Detector(TorchDetectorBackend(detector)) if detector else None
    return Predictor(TorchBackend(model), model.crop, name, lineage or Lineage(), start, counted_cost(model), detecting)


@contextmanager
def _card(folder: Path) -> Iterator[dict[str, Any]]:
    """The JSON file, for a block whose failures are the folder's fault."""
    try:
        card = json.loads((folder / CARD).read_bytes())
        if card["format_version"] > FORMAT_VERSION:
            raise ValueError(f"its format {card['format_version']} is newer than this Handspan; upgrade")
        yield card
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder} is not a usable model folder: {error}") from error


def _from_json(kind: Any, values: dict[str, Any]) -> Any:
    nested = {field.name: field.type for field in fields(kind) if is_dataclass(field.type)}
    return kind(**{k: _from_json(nested[k], v) if k in nested else v for k, v in values.items()})
