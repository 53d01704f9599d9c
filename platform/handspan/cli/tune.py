"""handspan tune"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from handcore.errors import InputError
from handspan.cli.output import Json, print_json, print_text, quiet_stdout, saying_if_stopped
from handspan.cli.train import how_to_open


def tune(
    campaign: Annotated[str, typer.Argument(help="A built-in campaign, such as scat-search, or a YAML file.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE ...]", help="Keys of the campaign or of its recipe.")
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Run the trials on this machine, with no Ray.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write the winner's model folder here, and use no MLflow.")] = None,
    as_json: Json = False,
) -> None:
    """Search a recipe's settings, or ablate them, and register the winner. The same command resumes."""
    from handspan.config.campaign import load_campaign
    from handspan.config.documents import parse_overrides
    from handspan.env.settings import Settings

    loaded = load_campaign(campaign, parse_overrides(overrides or []))
    if not (out or find_spec("mlflow")):
        raise InputError("MLflow is not installed, so the winner cannot be registered: add --out FOLDER")
    with quiet_stdout(), saying_if_stopped("Finished trials are kept, and the same command resumes the campaign."):
        from handspan.tuning import run

        settings = Settings.announced(use_ray=not local, use_mlflow=not out)
        result = run.tune(loaded, settings, out)
    if as_json:
        print_json(result)
    else:
        print_text(result["table"])
        print_text(f"Winner   trial {result['winner']}, {'in' if out else 'registered as'} {result['model']}")
        print_text(f"Recipe   {result['recipe']}")
        print_text(f"Tables   {result['files']['table.md']}, .csv, .tex and .html, with plot.png")
        if settings.use_mlflow:
            print_text(f"MLflow   {how_to_open(settings)}")
