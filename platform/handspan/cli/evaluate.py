"""handspan evaluate"""

from typing import TYPE_CHECKING, Annotated

import typer

from handspan.cli.output import Json, print_json, print_table, quiet_stdout
from handspan.console import say

if TYPE_CHECKING:
    from handspan.evaluation.results import Result


def evaluate(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="models:/NAME@ALIAS, models:/NAME/VERSION or a folder.")
    ],
    data: Annotated[list[str], typer.Option(help="NAME[@VERSION][:SPLIT]; test, else val, else train. Repeatable.")],
    protocol: Annotated[str, typer.Option(help="default, 2d, scat, freihand, ho3d, interhand or dexter.")] = "default",
    as_json: Json = False,
) -> None:
    """Score each model on each dataset."""
    import handspan
    from handcore.protocols import protocol_named
    from handspan.evaluation import results as scoring
    from handspan.settings import Settings
    from handspan.store.datasets import Store

    chosen = protocol_named(protocol)
    with quiet_stdout():
        settings = Settings.announced()
        datasets = [Store(settings.storage).open(name, ("test", "val", "train")) for name in data]
        labels = [scoring.labels_of(dataset) for dataset in datasets]
        for dataset, samples in zip(datasets, labels, strict=True):
            chosen.require(samples, str(dataset))
        predictors = [handspan.load(model) for model in models]
        results = [
            scoring.evaluate(predictor, dataset, samples, chosen, settings)
            for dataset, samples in zip(datasets, labels, strict=True)
            for predictor in predictors
        ]
    for result in results:
        if result.warning:
            say(f"note: {result.warning}")
    if as_json:
        documents = [result.to_json() for result in results]
        print_json(documents[0] if len(documents) == 1 else {"results": documents})
    else:
        for result in results:
            _print(result)


def _print(result: "Result") -> None:
    from handcore.skeleton import FINGERS
    from handspan.store.reading import evenly

    scores, document = result.scores, result.to_json()
    unit = "mm" if scores.protocol.space == "3d" else "% of box"
    print(f"{result.model} on {result.dataset}{' (synthetic data)' * document['synthetic']}")
    counts = [("protocol", scores.protocol.name), *((key, document[key]) for key in ("samples", "unlabelled"))]
    print_table(["", ""], [*counts, *scores.values.items()])
    print()
    shown = evenly(6, len(scores.pck))
    print_table(
        [f"within ({unit})", *(f"{t:.0f}" for t in scores.protocol.thresholds[shown])], [["PCK", *scores.pck[shown]]]
    )
    print()
    errors = [None if error != error else error for error in scores.per_joint.tolist()]
    rows = [
        ["wrist", errors[0], "", "", ""],
        *([name, *errors[1 + 4 * at : 5 + 4 * at]] for at, name in enumerate(FINGERS)),
    ]
    print_table([f"error ({unit})", "base", "second", "third", "tip"], rows)
    print()
