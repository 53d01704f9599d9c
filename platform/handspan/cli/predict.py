"""handspan predict and handspan export"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from handcore.errors import InputError
from handspan.cli.output import Json, Model, checked_out, print_json, quiet_stdout
from handspan.console import progress, say

if TYPE_CHECKING:
    from handspan.serving.bulk import Outcome


def predict(
    model: Model,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Pictures, folders or s3:// prefixes.")],
    box: Annotated[str | None, typer.Option(help="x1,y1,x2,y2 in pixels, tight round the joints.")] = None,
    intrinsics: Annotated[str | None, typer.Option(help="fx,fy,cx,cy in pixels.")] = None,
    side: Annotated[str | None, typer.Option(help="left or right.")] = None,
    hand_length: Annotated[str | None, typer.Option(help="Millimetres, wrist to middle fingertip.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write a .jsonl or .csv file.")] = None,
    overlays: Annotated[Path | None, typer.Option(help="Draw the skeletons on copies in this folder.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each picture.")] = False,
) -> None:
    """Find the joints of the hand in each picture."""
    import handspan
    from handcore.hints import Hints
    from handspan.evaluation.probe import probe_mm
    from handspan.serving.bulk import Work, predict_all
    from handspan.serving.inputs import find_pictures, overlay_names
    from handspan.serving.writers import Csv, JsonLines
    from handspan.settings import Settings

    hints, pictures = Hints.of(box, intrinsics, side, hand_length), find_pictures(inputs)
    out = out and checked_out(out, ".jsonl", ".csv")
    drawn = [checked_out(overlays / name, ".jpg") for name in overlay_names(pictures)] if overlays else []
    failures = []
    with ExitStack() as stack:
        stdout = stack.enter_context(os.fdopen(os.dup(sys.stdout.fileno()), "w", errors="backslashreplace"))
        stack.enter_context(quiet_stdout())
        predictor = handspan.load(model)
        probe_mm(predictor)
        writers: list[Csv | JsonLines] = [JsonLines(stdout, predictor.name)] if as_json else []
        if out:
            file = stack.enter_context(out.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
            writers.append((Csv if out.suffix.lower() == ".csv" else JsonLines)(file, predictor.name))
        bar = stack.enter_context(progress("predict", len(pictures))) if out else None
        outcomes = predict_all(Work(predictor, hints, bool(overlays)), pictures, Settings.from_environment())
        for at, outcome in enumerate(outcomes):
            for writer in writers:
                writer.write(outcome)
            if not writers:
                print(_summary(outcome), file=stdout, flush=True)
            if outcome.overlay:
                drawn[at].write_bytes(outcome.overlay)
            if outcome.error:
                failures.append(f"{outcome.picture.name}: {outcome.error}")
            if bar:
                bar.update(at + 1)
    for written in filter(None, (out, overlays)):
        say(f"wrote {written}")
    if failures:
        count = f"{len(failures)} of {len(pictures)} pictures failed. The first is " if len(pictures) > 1 else ""
        raise InputError(count + failures[0])


def export(
    model: Model, out: Annotated[Path, typer.Option(help="A new or empty folder.")], as_json: Json = False
) -> None:
    """Write a folder that runs the model with only NumPy, OpenCV and ONNX Runtime."""
    from handspan.registry.models import open_model
    from handspan.serving import export as exporting

    exporting.require_free(out)
    with quiet_stdout():
        result = exporting.export(open_model(model), out)
    if as_json:
        print_json(result)
    else:
        print(f"{result['folder']} agrees with {result['model']} within {result['agreement_mm']:.2g} mm")


def _summary(outcome: "Outcome") -> str:
    hands = [
        f"{hand.side} hand, wrist at {', '.join(f'{value:.0f}' for value in hand.wrist_mm)} mm"
        + (f" (assumed: {', '.join(hand.assumed)})" if hand.assumed else "")
        for hand in outcome.hands
    ]
    return f"{outcome.picture.name}: {outcome.error or '; '.join(hands)}"
