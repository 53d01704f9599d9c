"""handspan evaluate"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from handdata.protocols import PROTOCOLS, protocol_named
from handspan.cli.output import (
    Json,
    Model,
    checked_out,
    print_json,
    print_result,
    print_table,
    print_text,
    quiet_stdout,
)
from handspan.env.console import say
from handspan.env.drafts import replace_file, replacing

if TYPE_CHECKING:
    from handspan.evaluation.results import Result

_PCK_COLUMNS = 6


def evaluate(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="models:/NAME@ALIAS, models:/NAME/VERSION or a folder.")
    ],
    data: Annotated[list[str], typer.Option(help="NAME[@VERSION][:SPLIT]; test, else val, else train. Repeatable.")],
    protocol: Annotated[str, typer.Option(help=f"One of {', '.join(PROTOCOLS)}.")] = "default",
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")] = None,
    fine_budget: Annotated[
        float | None, typer.Option(help="ACE-Net: the share of frames, 0 to 1, that may run the fine encoder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score each model on each dataset."""
    import handspan
    from handspan.env.settings import Settings
    from handspan.evaluation.results import Task, evaluate_all
    from handspan.store.datasets import Store

    chosen = protocol_named(protocol)
    report = report and checked_out(report, ".html", ".htm")
    with quiet_stdout():
        settings = Settings.announced()
        datasets = [Store(settings.storage).open(name, ("test", "val", "train")) for name in data]
        tasks = [Task.of(dataset, chosen) for dataset in datasets]
        predictors = [handspan.load(model, fine_budget=fine_budget) for model in models]
        results = evaluate_all(predictors, tasks, settings)
    if report:
        from handspan.evaluation.report import html_report

        replace_file(report, html_report(results).encode(errors="backslashreplace"))
        say(f"report   {report}")
    if as_json:
        documents = [result.to_json() for result in results]
        print_json(documents[0] if len(documents) == 1 else {"results": documents})
    else:
        for result in results:
            _print(result)


def submission(
    model: Model,
    data: Annotated[str, typer.Option(help="A FreiHAND or HO-3D dataset; its test split, unless one is named.")],
    out: Annotated[Path, typer.Option(help="The zip file to write.")],
    as_json: Json = False,
) -> None:
    """Write the file that FreiHAND's or HO-3D's scoring server takes."""
    import handspan
    from handspan.env.settings import Settings
    from handspan.evaluation.predictions import predict_dataset
    from handspan.evaluation.results import labels_of
    from handspan.evaluation.submission import benchmark_for, write_submission
    from handspan.store.datasets import Store

    with quiet_stdout():
        settings = Settings.announced()
        out = checked_out(out, ".zip")
        dataset = Store(settings.storage).open(data, ("test",))
        samples = labels_of(dataset)
        benchmark = benchmark_for(dataset, samples)
        predictions = predict_dataset(handspan.load(model), dataset, PROTOCOLS["default"], settings)
        with replacing(out) as draft:
            write_submission(draft, benchmark, predictions, samples)
    if len(samples) not in benchmark.sizes:
        say(f"note: {len(samples)} entries, and the server expects {' or '.join(map(str, benchmark.sizes))}")
    print_result({"file": str(out), "samples": len(samples)}, str(out), as_json)


def _print(result: "Result") -> None:
    from handcore.skeleton import FINGERS
    from handdata.sheets import evenly

    scores = result.scores
    document = result.to_json()
    unit = scores.protocol.unit
    print_text(f"{result.model} on {result.dataset}{' (synthetic data)' if document['synthetic'] else ''}")
    counts = [("protocol", scores.protocol.name), *((key, document[key]) for key in ("samples", "unlabelled"))]
    print_table(["", ""], [*counts, *scores.values.items(), *result.extras.items()])
    print()
    shown = evenly(_PCK_COLUMNS, len(scores.pck))
    print_table(
        [f"within ({unit})", *(f"{t:.0f}" for t in scores.protocol.thresholds[shown])], [["PCK", *scores.pck[shown]]]
    )
    print()
    errors = [None if math.isnan(error) else error for error in scores.per_joint.tolist()]
    rows = [
        ["wrist", errors[0], "", "", ""],
        *([name, *errors[1 + 4 * at : 5 + 4 * at]] for at, name in enumerate(FINGERS)),
    ]
    print_table([f"error ({unit})", "base", "second", "third", "tip"], rows)
    print()
