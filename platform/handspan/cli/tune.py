"""handspan tune"""

from typing import Annotated

import typer

from handspan.cli.output import Json, print_json, print_text, quiet_stdout, saying_if_stopped
from handspan.cli.train import how_to_open


def tune(
    campaign: Annotated[str, typer.Argument(help="A built-in campaign, such as scat-search, or a YAML file.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE ...]", help="Keys of the campaign or of its recipe.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Search a recipe's settings, or ablate them, and register the winner. The same command resumes."""
    from handspan.config.campaign import load_campaign
    from handspan.config.documents import parse_overrides
    from handspan.env.settings import Settings

    loaded = load_campaign(campaign, parse_overrides(overrides or []))
    with quiet_stdout(), saying_if_stopped("Finished trials are kept, and the same command resumes the campaign."):
        from handspan.tuning import run

        settings = Settings.announced()
        result = run.tune(loaded, settings)
    if as_json:
        print_json(result)
    else:
        print_text(result["table"])
        print_text(f"Winner   trial {result['winner']}, registered as {result['model']}")
        print_text(f"Recipe   {result['recipe']}")
        print_text(f"Tables   {result['files']['table.md']}, .csv and .tex, with plot.png")
        print_text(f"MLflow   {how_to_open(settings)}")
