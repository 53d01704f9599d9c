"""handspan promote and handspan rollback"""

from typing import Annotated, Any

import typer

from handcore.errors import RunError
from handdata.protocols import protocol_named
from handspan.cli.output import Json, print_json, print_table, quiet_stdout
from handspan.registry.aliases import checked_alias

AliasName = Annotated[str, typer.Option("--alias")]


def promote(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The candidate: models:/NAME/VERSION.")],
    alias: AliasName = "champion",
    data: Annotated[
        list[str] | None, typer.Option(help="NAME[@VERSION][:SPLIT]; by default both models' validation sets.")
    ] = None,
    protocol: Annotated[str | None, typer.Option(help="By default, the first that the labels support.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Skip the comparison. The model must still work.")] = False,
    as_json: Json = False,
) -> None:
    """Point an alias at a version, unless that scores worse than the alias's present one."""
    from handspan.env.settings import Settings
    from handspan.evaluation import promotion

    rule = protocol_named(protocol) if protocol else None
    with quiet_stdout():
        result = promotion.promote(model, checked_alias(alias), data or (), rule, force, Settings.announced())
    if as_json:
        print_json(result)
    else:
        if result["scores"]:
            header = ["data", "score", result["model"], result["previous"], "difference [95% interval]", ""]
            print_table(header, map(_row, result["scores"]))
        if result["promoted"]:
            print(f"{result['alias']} is now {result['model']}")
    if not result["promoted"]:
        raise RunError(f"{result['model']} is worse than {result['previous']}, which stays. --force overrides this.")


def _row(score: dict[str, Any]) -> list[Any]:
    from handspan.evaluation.tables import Measured

    new, old, interval = score["candidate"], score["champion"], score.get("interval")
    verdict = "may be chance" if interval and interval[0] <= 0 <= interval[1] else ""
    return [score["data"], score["objective"], f"{new:.2f}", f"{old:.2f}", Measured(new - old, interval, 2), verdict]


def rollback(
    model: Annotated[str, typer.Argument(metavar="NAME", help="A registered model's name, or models:/NAME@ALIAS.")],
    alias: AliasName = "champion",
    as_json: Json = False,
) -> None:
    """Undo an alias's last promotion. Repeat it to go further back."""
    from handspan.env.settings import Settings
    from handspan.evaluation import promotion

    with quiet_stdout():
        result = promotion.roll_back(model, checked_alias(alias), Settings.announced())
    if as_json:
        print_json(result)
    else:
        print(f"{result['alias']} is now {result['model']}")
