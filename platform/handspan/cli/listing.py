"""handspan recipes, runs and models"""

from datetime import UTC, datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handspan.cli.output import Json, print_json, print_table, quiet_stdout
from handspan.env.console import say

if TYPE_CHECKING:
    from handspan.env.settings import Settings

_Limit = Annotated[int, typer.Option(min=0, help="The newest so many; 0 for all.")]


def recipes(as_json: Json = False) -> None:
    """List the built-in recipes for `train`, and campaigns for `tune`."""
    from handspan.config.documents import about, built_in, built_in_path

    found = [
        {"name": name, "kind": kind, "about": about(path := built_in_path(name, kind)), "path": str(path)}
        for kind in ("recipe", "campaign")
        for name in built_in(kind)
    ]
    _show(found, ["name", "kind", "about"], 0, as_json)


def runs(
    trials: Annotated[bool, typer.Option("--trials", help="Also list each campaign's trials.")] = False,
    limit: _Limit = 20,
    as_json: Json = False,
) -> None:
    """List this store's runs, newest first. MLFLOW_EXPERIMENT_NAME narrows them to one experiment."""
    from handspan.env.settings import DEFAULT_EXPERIMENT, Settings
    from handspan.registry.listing import listed

    settings = Settings.from_environment()
    with quiet_stdout():
        entries, versions = listed(settings)
    made = {version.run_id: version.uri for version in versions}
    errors = {made[run.run_id]: run.mpjpe_mm for run in entries if run.run_id in made}
    found = [
        {
            "name": run.name,
            "status": run.tags.get("handspan.status", run.status.lower()),
            "started": _time(run.started_ms),
            "user": run.tags.get("mlflow.user"),
            "mpjpe_mm": errors.get(run.tags.get("handspan.model", ""))
            if "handspan.campaign" in run.tags
            else run.mpjpe_mm,
            "model": made.get(run.run_id) or run.tags.get("handspan.model"),
            "experiment": run.experiment,
            "run_id": run.run_id,
            "git_commit": run.tags.get("mlflow.source.git.commit"),
        }
        for run in entries
        if trials or "mlflow.parentRunId" not in run.tags
    ]
    if settings.experiment == DEFAULT_EXPERIMENT:
        found += _without_mlflow(settings, {run.name for run in entries})
    _show(found, ["name", "status", "started", "user", "mpjpe_mm", "model"], limit, as_json)


def models(limit: _Limit = 20, as_json: Json = False) -> None:
    """List the built-in models, then the registered versions, newest first."""
    from handcore import cards
    from handspan.env.settings import Settings
    from handspan.registry import builtin
    from handspan.registry.listing import listed

    with quiet_stdout():
        entries, versions = listed(Settings.from_environment()) if find_spec("pyarrow") else ([], [])  # a light install
    own = []
    for name in builtin.NAMES:
        with builtin.files_of(name) as folder, cards.opened(folder) as card:
            own.append({"model": name, "licences": "; ".join(card["lineage"]["licences"])})
    by_id = {run.run_id: run for run in entries}
    found = [
        {
            "model": version.uri,
            "aliases": version.aliases,
            "created": _time(version.created_ms),
            "run": (run := by_id.get(version.run_id or "")) and run.name,
            "mpjpe_mm": run and run.mpjpe_mm,
            "licences": version.tags.get("licences"),
            "run_id": version.run_id,
        }
        for version in versions
    ]
    blank: dict[str, Any] = {
        "model": None,
        "aliases": [],
        "created": None,
        "run": None,
        "mpjpe_mm": None,
        "run_id": None,
    }
    shown = ["model", "aliases", "created", "run", "mpjpe_mm", "licences"]
    _show([blank | one for one in own] + found, shown, limit and limit + len(own), as_json)


def _without_mlflow(settings: "Settings", known: set[str]) -> list[dict[str, Any]]:
    """Runs with --out, and any others that only storage remembers."""
    from handspan.training.record import RunRecord

    found = []
    for name in (name for name in (settings.storage / "runs").names() if name not in known):
        if record := RunRecord.read(settings.storage / "runs" / name):
            result = record.result or {"metrics": {}, "model": None}
            blank = dict.fromkeys(["started", "user", "experiment", "git_commit"])
            outcome = {"mpjpe_mm": result["metrics"].get("mpjpe_mm"), "model": result["model"], "run_id": record.run_id}
            found.append({"name": name, "status": "finished" if record.result else "unfinished", **blank, **outcome})
    return found[::-1]


def _time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).astimezone().isoformat(timespec="seconds")


def _show(found: list[dict[str, Any]], columns: list[str], limit: int, as_json: bool) -> None:
    def cell(one: dict[str, Any], column: str) -> Any:
        if column in ("started", "created") and one[column]:
            return one[column][:16].replace("T", " ")
        return ", ".join(one[column]) or None if isinstance(one[column], list) else one[column]

    shown = found[: limit or None]
    if as_json:
        print_json(shown)
    else:
        print_table(columns, [[cell(one, column) for column in columns] for one in shown])
    if len(shown) < len(found):
        say(f"and {len(found) - len(shown)} more: add --limit 0")
