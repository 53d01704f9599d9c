"""Giving one model the detector of another."""

import tempfile
from dataclasses import replace
from pathlib import Path

from handcore.cards import DETECTOR
from handcore.errors import InputError
from handspan.env.location import require_empty_folder
from handspan.env.settings import Settings
from handspan.registry.client import client_for
from handspan.registry.models import open_model, register


def attach(model: str, detector_from: str, out: Path | None, name: str | None, settings: Settings) -> str:
    """Writes the folder `out`, or registers a version of `name`, by default the model's own. Returns the new MODEL."""
    if out and name:
        raise InputError("give --out or --name, not both")
    if out:
        require_empty_folder(out)
    if not (out or name or model.startswith("models:")):
        raise InputError(f"{model} is not registered, so say where the result goes: --out FOLDER or --name NAME")
    pose, donor = open_model(model, settings), open_model(detector_from, settings)
    if DETECTOR not in donor.parts:
        raise InputError(f"{donor.name} has no finder. `handspan train finder init_from=MODEL` trains one.")
    from handnets.packaging.folder import save_model, with_graphs
    from handspan.registry.runs import RunLog

    given = donor.parts[DETECTOR]
    parts = with_graphs({**pose.parts, DETECTOR: replace(given, lineage=given.lineage.named(donor.name))})
    if out:
        save_model(parts, out)
        return str(out.resolve())
    name, client = name or pose.name.split("/")[1], client_for(settings)
    log = RunLog.start(client, settings, f"{name}-attach", {"handspan.pose": pose.name, "handspan.finder": donor.name})
    with log.closing(), tempfile.TemporaryDirectory() as temporary:
        save_model(parts, Path(temporary))
        return register(client, log.run_id, Path(temporary), name)
