"""handspan evaluate"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handcore.errors import InputError
from handdata.protocols import PROTOCOLS, WHOLE, Scores, protocol_named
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
from handspan.cli.predict import Device
from handspan.env.console import say
from handspan.env.drafts import replace_file, replacing

if TYPE_CHECKING:
    from handspan.evaluation.comparison import Comparison
    from handspan.evaluation.results import Entrant, Result

_PCK_COLUMNS = 6
_HEADLINES = ("found", "false_per_picture", "mpjpe_mm", "pa_mpjpe_mm", "error_2d_percent")
_REPORTS = (".html", ".htm", ".md", ".csv", ".tex")


def _several(text: str) -> Any:
    return typer.Option(help=f"{text} Repeatable.", show_default=False)


def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="A model or a .jsonl file of predictions; TITLE=MODEL names it."),
    ],
    data: Annotated[list[str], _several("NAME[@VERSION][:SPLIT]; the first of test, val and train with labels.")],
    protocol: Annotated[list[str] | None, _several(f"One of {', '.join(PROTOCOLS)}, {WHOLE.name}.")] = None,
    by: Annotated[list[str] | None, _several("Also score by subject, side, size or another column.")] = None,
    shared_rows: Annotated[bool, typer.Option("--shared-rows", help="Score only the rows that none missed.")] = False,
    report: Annotated[list[Path] | None, _several("Write the tables as .html, .md, .csv or .tex.")] = None,
    score: Annotated[list[str] | None, _several("A score for the tables, in place of the usual ones.")] = None,
    errors: Annotated[Path | None, typer.Option(help="Write each sample's errors as .csv or .parquet.")] = None,
    predictions: Annotated[Path | None, typer.Option(help="Write one model's predictions as .jsonl.")] = None,
    log: Annotated[bool | None, typer.Option(help="As MLflow runs; by default, those of registered versions.")] = None,
    device: Device = "auto",
    fine_budget: Annotated[
        float | None, typer.Option(help="ACE-Net: the share of frames, 0 to 1, that may run the fine encoder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score each model, or any tool's predictions, on each dataset, with 95% intervals."""
    from handspan.env.machine import MachineMeter
    from handspan.env.settings import Settings
    from handspan.evaluation.comparison import Comparison, checked_scores
    from handspan.evaluation.predictions_file import is_predictions_file
    from handspan.evaluation.results import evaluate_all, on_shared_rows
    from handspan.evaluation.slices import checked_columns
    from handspan.evaluation.tasks import tasks_named
    from handspan.evaluation.tracking import log_results
    from handspan.store.datasets import Store

    protocols = list(dict.fromkeys(protocol_named(name, WHOLE) for name in _listed(protocol)))
    titles, names = zip(*map(_titled, models), strict=True)
    scores, reports = checked_scores(_listed(score)), [checked_out(path, *_REPORTS) for path in report or ()]
    errors = errors and checked_out(errors, ".csv", ".parquet")
    predictions = predictions and checked_out(predictions, ".jsonl")
    if errors in reports:
        raise InputError(f"--errors and --report both name {errors}")
    if predictions and (names[1:] or is_predictions_file(names[0]) or len({p.shown for p in protocols}) > 1):
        raise InputError(
            "--predictions writes one model's answers: give one model, and protocols that show it the same"
        )
    with quiet_stdout():
        settings, meter = replace(Settings.announced(), device=device), MachineMeter()
        tasks = [task for name in data for task in tasks_named(Store(settings.storage), name, protocols)]
        columns = checked_columns(_listed(by), tasks)
        # Crops that go to a cluster leave the model on the CPU here, since a head node may have no GPU.
        here = not settings.ray_address or any(task.protocol.whole for task in tasks)
        entrants = [_entrant(name, "cuda" if device == "cuda" and here else "cpu", fine_budget) for name in names]
        results = evaluate_all(entrants, tasks, settings)
        results = list(map(on_shared_rows, results)) if shared_rows else results
        comparison, system = Comparison.of(results, titles, columns), meter.read()
    for note in comparison.notes:
        say(f"note: {note}")
    if as_json:
        print_json(comparison.to_json())
    else:
        _print(comparison, scores)
    with quiet_stdout():
        if predictions:
            _write_predictions(predictions, [result for [result] in results], entrants[0])
        _write_tables(comparison, reports, scores, errors)
        every = [result for these in results for result in these]
        log_results(
            [one for one in every if log or (log is None and one.model.startswith("models:"))], system, settings
        )


def _listed(values: list[str] | None) -> list[str]:
    """An option's values, whether it was repeated or given a list with commas."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def _titled(argument: str) -> tuple[str | None, str]:
    title, equals, name = argument.partition("=")
    return (title, name) if equals and not Path(argument).expanduser().exists() else (None, argument)


def _entrant(name: str, device: str, fine_budget: float | None) -> "Entrant":
    import handspan
    from handspan.evaluation.predictions_file import PredictionsFile, is_predictions_file

    if is_predictions_file(name):
        return PredictionsFile.read(Path(name).expanduser())
    return handspan.load(name, device, fine_budget)


def _write_predictions(path: Path, results: list["Result"], model: "Entrant") -> None:
    from handcore.predictor import Predictor
    from handspan.evaluation.predictions_file import write_predictions

    assert isinstance(model, Predictor)
    maker = {"model": model.name, "labeller": model.lineage.labeller(model.name)}
    write_predictions(path, [(one.task, one.offered.hands, one.offered.offers) for one in results], maker)
    say(f"wrote    {path}")


def _write_tables(comparison: "Comparison", reports: list[Path], scores: list[str], errors: Path | None) -> None:
    from handspan.evaluation.report import report_text
    from handspan.evaluation.sample_errors import write_sample_errors

    if errors:
        write_sample_errors(comparison, errors)
        say(f"wrote    {errors}")
    for path in reports:
        replace_file(path, report_text(comparison, path.suffix.lower(), scores).encode(errors="backslashreplace"))
        say(f"report   {path}")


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
    from handspan.evaluation.submission import benchmark_for, write_submission
    from handspan.evaluation.tasks import labels_of
    from handspan.store.datasets import Store

    with quiet_stdout():
        settings = Settings.announced()
        out = checked_out(out, ".zip")
        dataset = Store(settings.storage).open(data, ("test",))
        samples = [row.sample for row in labels_of(dataset)]
        benchmark = benchmark_for(dataset, samples)
        predictions = predict_dataset(handspan.load(model), dataset, PROTOCOLS["default"], settings)
        with replacing(out) as draft:
            write_submission(draft, benchmark, predictions, samples)
    if len(samples) not in benchmark.sizes:
        say(f"note: {len(samples)} entries, and the server expects {' or '.join(map(str, benchmark.sizes))}")
    print_result({"file": str(out), "samples": len(samples)}, str(out), as_json)


def _print(comparison: "Comparison", scores: list[str]) -> None:
    """Every score of each task, with a column for each model; then the other tables, with the main scores."""
    from handspan.evaluation.comparison import SCORES, cell_of, data_title

    for results in comparison.results:
        task = results[0].task
        lines = [line for line in comparison.lines if line.section == SCORES and line.result.task is task]
        keys = scores or dict.fromkeys(key for line in lines for key in line.estimates)
        print_text(f"{data_title(task)}, protocol {task.protocol.name}; 95% intervals resample {results[0].units}")
        rows: list[list[Any]] = [[key, *(line.counts[key] for line in lines)] for key in lines[0].counts]
        rows += [[key, *(cell_of(key, line.estimates.get(key)) for line in lines)] for key in keys]
        print_table(["", *(line.name for line in lines)], rows)
        print()
        if len(lines) == len(comparison.results) == 1 and not all(map(math.isnan, results[0].scores.per_joint)):
            _print_joints(results[0].scores)
    for heading, table in comparison.tables(scores or _HEADLINES).items():
        if heading != SCORES:
            print_text(heading)
            print_table(table.header, table.rows)
            print()


def _print_joints(scores: Scores) -> None:
    from handcore.skeleton import FINGERS
    from handdata.sheets import evenly

    unit = scores.protocol.unit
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
