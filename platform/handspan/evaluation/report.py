"""A comparison as a file. The HTML page also has PCK curves, per-joint errors and pictures, and needs nothing else."""

import base64
from collections.abc import Sequence
from html import escape

import numpy as np

from handcore.images import encode_jpeg
from handcore.skeleton import JOINT_NAMES
from handdata import sheets
from handspan.evaluation.comparison import Comparison, data_title, table_of
from handspan.evaluation.results import Result
from handspan.evaluation.tables import Cell, Measured, Table, html_page, in_markdown
from handspan.store.pictures import Pictures

_PICTURES = 6
_METHOD = (
    "Brackets hold 95% intervals. A paired difference whose interval holds zero may be chance. "
    "A miss is scored as a hand with every joint at the origin; in whole pictures, errors are over the hands found."
)


def report_text(comparison: Comparison, suffix: str, scores: Sequence[str] = ()) -> str:
    """In the format that a file's `suffix` names. CSV has one table, with the lines of all the others'."""
    if suffix == ".csv":
        return table_of(comparison.lines, scores).csv()
    tables, notes = comparison.tables(scores), [_METHOD, *comparison.notes]
    if suffix == ".md":
        parts = [f"## {heading}\n\n{table.markdown()}" for heading, table in tables.items()]
        return "\n".join([*parts, "".join(f"- {in_markdown(note)}\n" for note in notes)])
    if suffix == ".tex":
        comments = "".join(f"% {' '.join(note.split())}\n" for note in notes)
        return comments + "\n".join(f"% {heading}\n{table.latex()}" for heading, table in tables.items())
    parts = [f"<p>{escape(_METHOD)}</p>", *(f'<p class="note">{escape(note)}</p>' for note in comparison.notes)]
    parts += [f"<h2>{escape(heading)}</h2>{table.html()}" for heading, table in tables.items()]
    for results in comparison.results:
        parts += _task_section(results, comparison.names)
    return html_page("Hand pose evaluation", parts)


def _task_section(results: Sequence[Result], names: Sequence[str]) -> list[str]:
    from handspan.evaluation import charts

    task = results[0].task
    protocol = results[0].scores.to_json()["protocol"] | {"joints": len(task.protocol.joints)}
    said = "; ".join(
        f"{k}: {', '.join(map(str, v)) if isinstance(v, list | tuple) else v}" for k, v in protocol.items() if v
    )
    parts = [
        f"<h2>{escape(data_title(task))}, {task.protocol.name}</h2>",
        f"<p>Protocol {escape(said)}. Intervals resample {results[0].units}.</p>",
    ]
    if not all(np.isnan(result.scores.per_joint).all() for result in results):
        errors = np.array([result.scores.per_joint for result in results]).T.tolist()
        per_joint: list[list[Cell]] = [
            [joint, *(None if np.isnan(error) else Measured(error, None, 1) for error in row)]
            for joint, row in zip(JOINT_NAMES, errors, strict=True)
        ]
        parts += [
            _image(charts.errors(results, names), "png", "PCK curves and per-joint errors"),
            "<details><summary>Per-joint errors as a table</summary>",
            Table(["Joint", *names], per_joint).html(),
            "</details>",
        ]
    for result, name in zip(results, names, strict=True):
        parts.append(f"<h3>{escape(name)}</h3>")
        if gate := charts.gate_over_time(result):
            parts.append(_image(gate, "png", "The gate's choices and the error over time"))
        if calibration := charts.calibration(result):
            parts.append(_image(calibration, "png", "Expected against real error"))
        for text, sheet in _sheets(result).items():
            parts += [f"<p>{text}</p>", _image(encode_jpeg(sheet, 88), "jpeg", text)]
    return parts


def _sheets(result: Result) -> dict[str, np.ndarray]:
    scores = result.scores
    errors = np.where(scores.missed, np.nan, scores.per_sample)
    ranked = np.argsort(errors)[: (~np.isnan(errors)).sum()].tolist()  # those with no error sort last
    missed = [] if scores.detection else np.flatnonzero(scores.missed).tolist()
    chosen = {
        "Best: predictions in colour, labels in white.": ranked[:_PICTURES],
        "Worst: predictions in colour, labels in white.": ranked[::-1][:_PICTURES],
        "Missed.": [missed[at] for at in sheets.evenly(_PICTURES, len(missed))],
    }
    drawn = {text: result.sheet(places) for text, places in chosen.items() if places}
    if scores.detection and (tiles := _worst_pictures(result)):
        drawn["The most faults: boxes that were found in white, and missed in red."] = sheets.sheet(tiles, 3)
    return drawn


def _worst_pictures(result: Result) -> list[np.ndarray]:
    task, missed, pictures = result.task, result.scores.missed, Pictures(result.task.dataset)
    false = np.bincount(task.picture_of, np.nan_to_num(result.scores.detection["false_per_picture"][:, 0]))
    faults, tiles = false + np.bincount(task.picture_of, missed), []
    for number in np.argsort(-faults, kind="stable")[: min(_PICTURES, np.count_nonzero(faults))]:
        places, among = result.offered.offers[number]
        boxes = [(task.rows[at].box_px, missed[at]) for at in places if task.samples[at].has_hand]
        text = f"{task.samples[places[0]].source}  {missed[places].sum()} missed, {false[number]:.0f} false"
        tiles.append(sheets.picture_tile(pictures.stored(places), boxes, result.offered.hands.joints_px[among], text))
    return tiles


def _image(data: bytes, kind: str, text: str) -> str:
    return f'<img alt="{escape(text)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'
