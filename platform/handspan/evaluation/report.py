"""Results as one HTML page that needs nothing else: a table, PCK curves, per-joint errors and pictures."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from typing import Any

import numpy as np

from handcore.images import encode_jpeg
from handcore.skeleton import JOINT_NAMES
from handspan.evaluation import charts
from handspan.evaluation.results import Result
from handspan.evaluation.titles import TITLES

_PICTURES = 6
# The summary's scores, and their decimals.
_COLUMNS = {
    "mpjpe_mm": 1,
    "pa_mpjpe_mm": 1,
    "auc": 3,
    "accel_mm": 1,
    "wrist_error_mm": 1,
    "error_2d_px": 1,
    "compute_share": 3,
    "ms_per_frame": 1,
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 1160px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child, .names td:nth-child(2), .names th:nth-child(2) { text-align: left }
img { max-width: 100% } h2 { margin-top: 2em } .note { color: #8a4b00 }
"""


def html_report(results: Sequence[Result]) -> str:
    """`results` share a protocol, and those of one dataset stand together."""
    rows = [
        [
            result.model,
            _title(result),
            result.scores.to_json()["samples"],
            *(_number((result.scores.values | result.extras).get(key), digits) for key, digits in _COLUMNS.items()),
        ]
        for result in results
    ]
    parts = [
        "<h1>Hand pose evaluation</h1>",
        _table(["Model", "Data", "Samples", *(TITLES[key] for key in _COLUMNS)], rows, "names"),
        *(f'<p class="note">{escape(result.warning)}</p>' for result in results if result.warning),
    ]
    for title, these in groupby(results, _title):
        parts += _dataset_section(title, list(these))
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Hand pose evaluation</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width">'
        f"<style>{_STYLE}</style>\n" + "\n".join(parts) + "\n</html>\n"
    )


def _dataset_section(title: str, results: Sequence[Result]) -> list[str]:
    protocol = results[0].scores.to_json()["protocol"]
    protocol["joints"] = len(protocol["joints"])
    said = "; ".join(
        f"{k}: {', '.join(map(str, v)) if isinstance(v, list | tuple) else v}" for k, v in protocol.items()
    )
    per_joint = [[name, *(_number(r.scores.per_joint[j], 1) for r in results)] for j, name in enumerate(JOINT_NAMES)]
    parts = [
        f"<h2>{escape(title)}</h2><p>Protocol {escape(said)}.</p>",
        _image(charts.errors(results), "png", "PCK curves and per-joint errors"),
        "<details><summary>Per-joint errors as a table</summary>",
        _table(["Joint", *(result.model for result in results)], per_joint),
        "</details>",
    ]
    for result in results:
        errors = result.scores.per_sample
        ranked = np.argsort(errors)[: (~np.isnan(errors)).sum()].tolist()  # unlabelled rows sort last
        parts.append(f"<h3>{escape(result.model)}</h3>")
        if gate := charts.gate_over_time(result):
            parts.append(_image(gate, "png", "The gate's choices and the error over time"))
        if calibration := charts.calibration(result):
            parts.append(_image(calibration, "png", "Expected against real error"))
        for name, places in (("Best", ranked[:_PICTURES]), ("Worst", ranked[::-1][:_PICTURES])):
            parts.append(f"<p>{name}: predictions in colour, labels in white.</p>")
            parts.append(_image(encode_jpeg(result.sheet(places), 88), "jpeg", f"{name} predictions"))
    return parts


def _title(result: Result) -> str:
    return f"{result.dataset}{' (synthetic)' if result.dataset.manifest.origin.synthetic else ''}"


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None or np.isnan(value) else f"{value:.{digits}f}"


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]], css_class: str = "") -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f'<table class="{css_class}">{line(header, "th")}{"".join(line(row, "td") for row in rows)}</table>'


def _image(data: bytes, kind: str, text: str) -> str:
    return f'<img alt="{escape(text)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'
