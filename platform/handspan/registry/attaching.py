"""Giving one model the finder of another."""

import tempfile
from pathlib import Path
from typing import Any

from handcore.errors import InputError
from handspan.registry.client import client_for
from handspan.registry.models import open_model, register
from handspan.settings import Settings


def attach(model: str, finder_from: str, out: Path | None, name: str | None, settings: Settings) -> str:
    """Writes the folder `out`, or registers a version of `name`, by default the model's own. Returns the new MODEL."""
    if out and name:
        raise InputError("give --out or --name, not both")
    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists: give a new or empty folder")
    if not (out or name or model.startswith("models:")):
        raise InputError(f"{model} is a folder, so say where the result goes: --out FOLDER or --name NAME")
    pose, donor = open_model(model, settings), open_model(finder_from, settings)
    if donor.finder is None:
        raise InputError(f"{donor.name} has no finder. `handspan train finder init_from=MODEL` trains one.")
    from handnets.folder import save_model
    from handspan.registry.runs import RunLog

    lineage = _joined(pose.lineage, donor.name, donor.lineage)
    if out:
        save_model(pose.model, out, lineage, donor.finder)
        return str(out.resolve())
    name, client = name or pose.name.split("/")[1], client_for(settings)
    log = RunLog.start(client, settings, f"{name}-attach", {"handspan.pose": pose.name, "handspan.finder": donor.name})
    with log.closing(), tempfile.TemporaryDirectory() as temporary:
        save_model(pose.model, Path(temporary), lineage, donor.finder)
        return register(client, log.run_id, Path(temporary), name, {"licences": "; ".join(lineage["licences"])})


def _joined(own: dict[str, Any], donor_name: str, donor: dict[str, Any]) -> dict[str, Any]:
    """The donor becomes an ancestor, so its licences and training groups count."""
    shared = {key: sorted({*own.get(key, ()), *donor.get(key, ())}) for key in ("licences", "training_groups")}
    facts = {key: value for key, value in donor.items() if key not in ("training_groups", "ancestors")}
    ancestors = [
        *own.get("ancestors", ()),
        {"model": donor_name, "part": "finder", **facts},
        *donor.get("ancestors", ()),
    ]
    return own | shared | {"ancestors": ancestors}
