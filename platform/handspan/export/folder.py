"""`handspan export`: a folder with the ONNX graphs and the code that runs them, checked against the original."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import handcore
from handcore import cards
from handcore.errors import InputError
from handcore.exported import graph_path
from handspan.registry.models import Loaded

if TYPE_CHECKING:
    from handnets.packaging.folder import Part

_CACHES = shutil.ignore_patterns("__pycache__")


@dataclass(frozen=True)
class Packed:
    """A graph as the export stores it."""

    graph: bytes
    precision: str = "fp32"
    checks: dict[str, Any] = field(default_factory=dict)  # for the card, and the user


Packer = Callable[[str, "Part", bytes], Packed]  # from a part's name, the part and its checked float32 graph


def require_free(out: Path) -> list[Path]:
    """Refuses a folder with files of the user's own in an export's way. Gives the graphs of an earlier export there."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    try:
        card = json.loads((out / cards.EXPORT_CARD).read_bytes())
        graphs = [graph_path(out, part) for part in card["parts"] if part.isidentifier()]
        if card["format_version"] and graphs and (out / "handcore").is_dir() and all(map(Path.is_file, graphs)):
            return graphs
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{out} exists and is not an earlier export: give a new or empty folder")


def export(loaded: Loaded, out: Path, pack: Packer = lambda name, part, graph: Packed(graph)) -> dict[str, Any]:
    """Nothing reaches `out` unless every graph agrees with the original."""
    from handnets.packaging.folder import entries_of
    from handnets.packaging.graph import checked_graph
    from handnets.packaging.remainder import remainder_of, remainder_path

    earlier, entries = require_free(out), entries_of(loaded.parts)
    checks: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as temporary:
        draft = Path(temporary, "export")
        shutil.copytree(Path(__file__).with_name("files"), draft, ignore=_CACHES)
        shutil.copytree(handcore.__path__[0], draft / "handcore", ignore=_CACHES)
        for name, part in loaded.parts.items():
            graph, agreement = checked_graph(name, part.network, part.graph)
            packed = pack(name, part, graph)
            graph_path(draft, name).write_bytes(packed.graph)
            remainder_path(draft, name).write_bytes(remainder_of(part.network.state_dict(), packed.graph))
            entries[name]["precision"] = packed.precision
            checks |= packed.checks | ({"agreement_mm": agreement} if name == cards.POSE else {})
        model = loaded.name if loaded.name.startswith("models:") else Path(loaded.name).name
        cards.write(draft, cards.EXPORT_CARD, entries, model=model, **checks)
        try:
            for graph_file in earlier:
                if graph_file.stem not in entries:
                    graph_file.unlink()
                    remainder_path(out, graph_file.stem).unlink(missing_ok=True)
            if earlier:
                shutil.rmtree(out / "handcore")
            shutil.copytree(draft, out, dirs_exist_ok=True)
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error}") from None
    return {"model": loaded.name, "folder": str(out.resolve()), **checks}
