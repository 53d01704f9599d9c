"""Several results on one task, as the lines of tables: scores, paired differences, and both for each slice."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError, choices
from handdata.protocols import Scores
from handspan.evaluation.estimates import Estimate, differences, estimates, with_intervals
from handspan.evaluation.intervals import Units
from handspan.evaluation.results import Result
from handspan.evaluation.slices import slices
from handspan.evaluation.tables import Cell, Measured, Table
from handspan.evaluation.tasks import Task
from handspan.evaluation.titles import TITLES, decimals_of

_USUAL_SCORES = (
    *("found", "false_per_picture", "identity_switches", "mpjpe_mm", "pa_mpjpe_mm", "auc", "accel_mm"),
    *("wrist_error_mm", "error_2d_percent", "side_accuracy", "compute_share", "ms_per_frame"),
)
SCORES, DIFFERENCES = "Scores", "Paired differences"


@dataclass(frozen=True)
class Line:
    result: Result
    name: str
    counts: dict[str, int]
    estimates: dict[str, Estimate]
    against: Result | None = None  # of a difference
    by: tuple[str, str] | None = None  # of a slice: the column and its value

    @property
    def section(self) -> str:
        return (DIFFERENCES if self.against else SCORES) + (f" by {self.by[0]}" if self.by else "")


@dataclass(frozen=True)
class Comparison:
    results: list[list[Result]]  # for each task, each entrant's
    names: list[str]  # of the entrants, in tables
    lines: list[Line]

    @classmethod
    def of(cls, results: list[list[Result]], titles: Sequence[str | None] = (), by: Sequence[str] = ()) -> "Comparison":
        short = short_names([result.model for result in results[0]])
        names = [title or name for title, name in zip(titles or short, short, strict=True)]
        lines = [line for these in results for line in _lines(these, names, None, None)]
        for column in by:
            for these in results:
                for value, places in slices(these[0].task, column).items():
                    lines += _lines(these, names, (column, value), places)
        return cls(results, names, lines)

    @property
    def notes(self) -> list[str]:
        warnings = [
            replace(result, model=name).warning
            for these in self.results
            for result, name in zip(these, self.names, strict=True)
        ]
        for these in self.results:
            dataset = these[0].task.dataset
            if (maker := dataset.manifest.origin.labelled_by) and not all(result.agreement for result in these):
                warnings.append(f"{dataset} is model-labelled, by {maker}: scores favour whatever errs as that does.")
        return [warning for warning in dict.fromkeys(warnings) if warning]

    def to_json(self) -> dict[str, Any]:
        """One result's document; or `results` and their `differences`."""
        documents: dict[tuple[int, int], dict[str, Any]] = {}
        for line in self.lines:
            result, numbers = line.result, line.counts | with_intervals(line.estimates)
            key = (id(result), id(line.against))
            if line.by:
                holder = documents[key].get("agreement", documents[key])
                holder.setdefault("by", {}).setdefault(line.by[0], {})[line.by[1]] = numbers
            elif line.against:
                pair = {"model": result.model, "against": line.against.model, "data": str(result.task.dataset)}
                documents[key] = pair | {"protocol": result.task.protocol.name} | numbers
            else:
                documents[key] = result.to_json()
        results = [one for one in documents.values() if "against" not in one]
        paired = [one for one in documents.values() if "against" in one]
        return results[0] if len(results) == 1 else {"results": results, "differences": paired}

    def tables(self, scores: Sequence[str] = ()) -> dict[str, Table]:
        """Under their headings."""
        sections: dict[str, list[Line]] = {}
        for line in self.lines:
            sections.setdefault(line.section, []).append(line)
        return {heading: table_of(lines, scores) for heading, lines in sections.items()}


def checked_scores(names: Sequence[str]) -> list[str]:
    for name in names:
        if name.lower() not in TITLES:
            raise InputError(f"--score: there is no score '{name}'. {choices(name, TITLES)}")
    return [name.lower() for name in names]


def short_names(models: Sequence[str]) -> list[str]:
    """A path goes by its last part, unless another ends the same."""
    ends = [model if model.startswith("models:") else Path(model).name.removesuffix(".jsonl") for model in models]
    counts = Counter(ends)
    return [end if counts[end] == 1 else model for end, model in zip(ends, models, strict=True)]


def data_title(task: Task) -> str:
    origin = task.dataset.manifest.origin
    return str(task.dataset) + " (synthetic)" * origin.synthetic + " (model-labelled)" * bool(origin.labelled_by)


def cell_of(name: str, estimate: Estimate | None) -> Cell:
    if estimate is None:
        return None
    if isinstance(estimate.value, int):
        return estimate.value
    return Measured(estimate.value, estimate.interval, decimals_of(name))


def table_of(lines: Sequence[Line], scores: Sequence[str] = ()) -> Table:
    """A column that no line fills is left out."""
    records: list[Mapping[str, Cell]] = [
        {
            "Data": data_title(line.result.task),
            "Protocol": line.result.task.protocol.name,
            "Rows": line.by and f"{line.by[0]}: {line.by[1]}",
            "Model": line.name,
            "Samples": line.counts["samples"],
            "Missed": line.counts.get("missed"),
            **{TITLES[name]: cell_of(name, line.estimates.get(name)) for name in scores or _USUAL_SCORES},
        }
        for line in lines
    ]
    header = [title for title in records[0] if any(record[title] is not None for record in records)]
    return Table(header, [[record[title] for title in header] for record in records])


def _lines(
    results: Sequence[Result], names: Sequence[str], by: tuple[str, str] | None, places: np.ndarray | None
) -> Iterator[Line]:
    task = results[0].task
    scores = [result.scores if places is None else _slice(result, places) for result in results]
    if by and not scores[0].counted.any() and not scores[0].numbers:
        return
    units = results[0].units
    if places is not None:
        units = Units.of([task.rows[at] for at in places], scores[0].counted | task.protocol.whole)
    for result, name, one in zip(results, names, scores, strict=True):
        extras = {key: Estimate(value) for key, value in result.extras.items() if value is not None}
        found = estimates(one, units) if by else result.estimates | extras
        yield Line(result, name + _caveat(result), one.counts, found, by=by)
    for first, later in combinations((at for at, result in enumerate(results) if not result.agreement), 2):
        gaps, counts = differences(scores[later], scores[first], units), {"samples": scores[first].counts["samples"]}
        yield Line(results[later], f"{names[later]} minus {names[first]}", counts, gaps, results[first], by)


def _caveat(result: Result) -> str:
    """Beside the name, since a table may be copied without its notes."""
    return " (own labels: agreement, not accuracy)" if result.agreement else " (trained on part)" * bool(result.overlap)


def _slice(result: Result, places: np.ndarray) -> Scores:
    """A false hand belongs to a picture, so only a slice of entire pictures has any."""
    scores, task = result.scores.at(places), result.task
    if scores.detection and sum(len(task.pictures[at]) for at in set(task.picture_of[places])) > len(places):
        del scores.detection["false_per_picture"]
    return scores
