"""Results on stdout, and nothing else there."""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from handcore.errors import InputError
from handspan.env.console import printable, say

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="builtin, builtin-fast, models:/NAME@ALIAS, models:/NAME/VERSION or a folder."
    ),
]


@contextmanager
def quiet_stdout() -> Iterator[None]:
    """Sends what Ray, MLflow and their child processes print to stderr."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def own_stdout() -> Iterator[TextIO]:
    """The real stdout, for results that are printed while `quiet_stdout` holds."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", errors="backslashreplace") as stdout, quiet_stdout():
        yield stdout


@contextmanager
def saying_if_stopped(how_to_resume: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"stopped. {how_to_resume}")
        raise


def print_text(text: str) -> None:
    """For lines that hold a name or any other text of the user's."""
    print(printable(text, "\n\t"))


def print_json(document: Any) -> None:
    print(json.dumps(_finite(document)))


def print_result(document: Any, line: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        print_text(line)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [list(map(printable, header)), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def checked_out(path: Path, *suffixes: str) -> Path:
    """A path that can be written, known before the work that fills it starts."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {' or '.join(suffixes)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error}") from error
    if not os.access(path, os.W_OK) and path.exists():
        raise InputError(f"{path} cannot be written: it is read-only")
    return path.resolve()


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 1 else f"{value:.1f}"
    return "-" if value is None else printable(str(value))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
