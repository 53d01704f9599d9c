"""handspan train"""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handcore.errors import InputError
from handspan.cli.output import Json, print_json, print_table, print_text, quiet_stdout, saying_if_stopped

if TYPE_CHECKING:
    from handspan.env.settings import Settings

_HEADLINE = ("mpjpe_mm", "coarse_mpjpe_mm", "pa_mpjpe_mm", "auc", "accel_mm", "error_2d_px")


def train(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECIPE] [KEY=VALUE ...]", help="A built-in recipe (default: demo) or a YAML file."),
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Train in this process, with no Ray.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write a model folder here, and use no MLflow.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the recipe, print all its keys and stop.")] = False,
    as_json: Json = False,
) -> None:
    """Train a model and register it. The same run.name resumes."""
    import yaml

    from handspan.config.documents import parse_overrides
    from handspan.config.loading import DEFAULT_RECIPE, load_recipe
    from handspan.env.settings import Settings

    arguments = list(arguments or [])
    name = arguments.pop(0) if arguments and "=" not in arguments[0] else DEFAULT_RECIPE
    recipe = load_recipe(name, parse_overrides(arguments))
    if not (out or dry_run or find_spec("mlflow")):
        raise InputError("MLflow is not installed, so the model cannot be registered: add --out FOLDER")
    again = "The same command" if recipe.run.name else "If the run had begun, the same command with the run.name above"
    with quiet_stdout(), saying_if_stopped(f"{again} resumes it from its last checkpoint."):
        from handspan.training import run

        settings = Settings.announced(use_ray=not local, use_mlflow=not out)
        result = run.resolved(recipe, settings) if dry_run else run.train(recipe, settings, out)
    if as_json:
        print_json(result)
    elif dry_run:
        print(yaml.safe_dump(result, sort_keys=False), end="")
    else:
        _summarise(result, settings)


def _summarise(result: dict[str, Any], settings: "Settings") -> None:
    if result["metrics"]:
        print_text(f"Scores on {result['data']}{' (synthetic data)' if result['synthetic'] else ''}")
        rows = [
            [key, result["metrics"][key], result["baseline"].get(key)] for key in _HEADLINE if key in result["metrics"]
        ]
        print_table(["", "model", "mean-pose baseline"], rows)
    for compared in result.get("against_start", ()):
        whose = "new data" if compared["role"] == "new" else "data like the starting model's own"
        print_text(f"\nOn {compared['data']}, {whose}")
        keys = [key for key in _HEADLINE if key in compared["start"]]
        print_table(
            ["", "model", "starting model"], [[key, compared["model"][key], compared["start"][key]] for key in keys]
        )
    print()
    if "picture" in result:
        print_text(f"Picture  {result['picture']}")
    print_text(f"Model    {result['model']}")
    if settings.use_mlflow:
        print_text(f"MLflow   {how_to_open(settings)}")


def how_to_open(settings: "Settings") -> str:
    from handspan.env.settings import redacted

    if not settings.tracking_file:
        return redacted(settings.tracking_uri)
    command = [str(Path(sys.executable).with_name("mlflow")), "ui", "--backend-store-uri", settings.tracking_uri]
    return f"MLFLOW_DISABLE_TELEMETRY=true {shlex.join(command)}  # then open http://127.0.0.1:5000"
