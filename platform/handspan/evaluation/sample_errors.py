"""Each sample's errors as CSV or Parquet: a row for each model, dataset, protocol and labelled hand."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from handcore.skeleton import JOINT_NAMES
from handdata.metrics import per_joint_mean
from handspan.env.cells import escape_formula
from handspan.env.drafts import replacing
from handspan.evaluation.comparison import Comparison
from handspan.evaluation.results import Result
from handspan.evaluation.slices import user_columns

_LABELS = ("source", "group", "subject", "side", "track", "frame")


def write_sample_errors(comparison: Comparison, path: Path) -> None:
    as_csv = path.suffix.lower() == ".csv"
    tables = [
        _table(result, name, as_csv)
        for results in comparison.results
        for result, name in zip(results, comparison.names, strict=True)
    ]
    with replacing(path) as draft:
        (pa.csv.write_csv if as_csv else pq.write_table)(pa.concat_tables(tables, promote_options="default"), draft)


def _table(result: Result, model: str, as_csv: bool) -> pa.Table:
    task, scores = result.task, result.scores
    places = np.flatnonzero(scores.counted | task.protocol.whole)
    rows, scores = [task.rows[at] for at in places], scores.at(places)
    unit = "mm" if task.protocol.space == "3d" else "percent"
    run = {"model": model, "data": str(task.dataset), "protocol": task.protocol.name}
    errors = {name: per_joint_mean(term.T) for name, term in (scores.detection | scores.terms).items()}
    errors |= {f"{joint}_{unit}": scores.errors[:, at] for at, joint in enumerate(JOINT_NAMES)}
    prefix = "agreement_" * result.agreement
    columns: dict[str, Any] = {
        **{name: [text] * len(rows) for name, text in run.items()},
        "id": [row.id for row in rows],
        **{name: [getattr(row.sample, name) for row in rows] for name in _LABELS},
        "size_px": np.array([(row.box_px[2:] - row.box_px[:2]).max() for row in rows]),
        "missed": scores.missed,
        **{prefix + name: values for name, values in errors.items() if not np.isnan(values).all()},
    }
    for name in user_columns(task):
        free = f"label_{name}" if name in columns or name in errors else name
        columns[free] = [(row.sample.columns or {}).get(name) for row in rows]

    def array(values: Any) -> pa.Array:
        if isinstance(values, list):
            safe = {value: _safe(value, as_csv) for value in set(values) if isinstance(value, str)}
            values = [safe.get(value, value) for value in values]
        return pa.array(values, from_pandas=True)

    return pa.table({name: array(values) for name, values in columns.items()})


def _safe(text: str, as_csv: bool) -> str:
    text = text.encode(errors="backslashreplace").decode()
    return escape_formula(text) if as_csv else text
