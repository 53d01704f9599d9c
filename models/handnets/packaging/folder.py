"""The model folder: a card, and each part's weights and graph. Loading needs no network and runs no stored code."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch

from handcore import cards
from handcore.exported import graph_path
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handnets import plugins
from handnets.backend import TorchBackend
from handnets.catalog import OWN
from handnets.contract import Network
from handnets.loop.checkpoint import plain_tensors
from handnets.packaging.graph import checked_graph
from handnets.packaging.remainder import remainder_path, restored_weights
from handnets.parts import PARTS


@dataclass(frozen=True)
class Part:
    network: Network
    lineage: Lineage = field(default_factory=Lineage)
    thresholds: Mapping[str, float] = field(default_factory=dict)  # any that it lacks are today's defaults
    graph: bytes | None = field(default=None, repr=False)  # in float32


Parts = Mapping[str, Part]  # a model, by the names in `PARTS`


def with_graphs(parts: Parts) -> Parts:
    return {
        name: part if part.graph else replace(part, graph=checked_graph(name, part.network)[0])
        for name, part in parts.items()
    }


def entries_of(parts: Parts) -> dict[str, dict[str, Any]]:
    """What a card says of each part."""
    return {
        name: {
            "settings": asdict(part.network.settings),
            **_provider_of(name, part.network.settings),
            **PARTS[name].code.facts(part.network),
            "thresholds": asdict(PARTS[name].code.THRESHOLDS) | dict(part.thresholds),
            "lineage": part.lineage.to_json(),
        }
        for name, part in parts.items()
    }


def save_model(parts: Parts, folder: Path) -> None:
    """The networks are left in eval mode."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        safetensors.torch.save_file(plain_tensors(part.network.eval().state_dict()), _weights_path(folder, name))
        if part.graph:
            graph_path(folder, name).write_bytes(part.graph)
    cards.write(folder, cards.MODEL_CARD, entries_of(parts))


def load_model(folder: Path) -> Parts:
    """The parts of a model folder or an export, in eval mode on the CPU."""
    with cards.opened(folder) as card:
        return {name: _part(folder, name, entry) for name, entry in card["parts"].items()}


def predictor_of(parts: Parts, name: str = "") -> Predictor:
    """On torch."""
    return cards.assembled(entries_of(parts), {key: TorchBackend(part.network) for key, part in parts.items()}, name)


def _part(folder: Path, name: str, entry: Mapping[str, Any]) -> Part:
    if "settings" not in entry:
        raise ValueError("it was exported before 0.5.0, and only predicts. Give the model that it was made from")
    network = PARTS[name].stored_settings(entry["settings"], entry.get("provider")).build(fresh=False)
    path = graph_path(folder, name)
    graph = path.read_bytes() if path.is_file() else None
    if cards.is_export(folder):
        network.load_state_dict(restored_weights(path.read_bytes(), remainder_path(folder, name)))
    else:
        network.load_state_dict(safetensors.torch.load_file(_weights_path(folder, name)))
    exact = entry.get("precision", "fp32") == "fp32"
    lineage = Lineage.from_json(entry["lineage"])
    return Part(network.eval(), lineage, entry.get("thresholds", {}), graph if exact else None)


def _provider_of(part: str, settings: Any) -> dict[str, Any]:
    is_outside = part == cards.POSE and settings.kind not in OWN
    provider = plugins.provider_of(plugins.MODELS, settings.kind) if is_outside else None
    return {"provider": provider.credit()} if provider else {}


def _weights_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"
