"""A table as HTML, Markdown, CSV and LaTeX, for evaluations, campaigns and benchmarks alike."""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from handspan.env.cells import escape_formula

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 1400px; margin: 2em auto; padding: 0 1em }
.table { overflow-x: auto } table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .5em; border-bottom: 1px solid #ddd; text-align: right; vertical-align: top }
th { vertical-align: bottom } .text { text-align: left }
small { display: block; color: #666; white-space: nowrap }
img { max-width: min(100%, 1160px) } h2 { margin-top: 2em } .note { color: #8a4b00 }
"""


@dataclass(frozen=True)
class Spread:
    """Over a few seeds."""

    mean: float
    deviation: float | None  # the sample standard deviation; None for one value

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread | None":
        return cls(statistics.mean(values), statistics.stdev(values) if len(values) > 1 else None) if values else None

    @property
    def parts(self) -> dict[str, float]:
        return {"": self.mean} if self.deviation is None else {" mean": self.mean, " std": self.deviation}

    def __str__(self) -> str:
        digits = 3 if abs(self.mean) < 1 else 1
        return " ± ".join(f"{number:.{digits}f}" for number in self.parts.values())


@dataclass(frozen=True)
class Measured:
    value: float
    interval: tuple[float, float] | None
    decimals: int

    @property
    def parts(self) -> dict[str, float]:
        return dict(zip(("", " low", " high"), (self.value, *(self.interval or ())), strict=False))

    def __str__(self) -> str:
        value, *ends = (f"{number:z.{self.decimals}f}" for number in self.parts.values())
        return f"{value} [{', '.join(ends)}]" if ends else value


Cell = str | int | float | Spread | Measured | None


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]

    def markdown(self) -> str:
        def line(cells: Sequence[Cell]) -> str:
            return "| " + " | ".join(in_markdown(c) if isinstance(c, str) else _text(c) for c in cells) + " |\n"

        return "".join([line(self.header), "|" + " --- |" * len(self.header) + "\n", *map(line, self.rows)])

    def latex(self) -> str:
        words = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless"}
        words |= {">": "textgreater", "|": "textbar"}
        escapes = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"\\{word}{{}}" for c, word in words.items()}
        table = str.maketrans(escapes | {"±": r"$\pm$", "[": "{[}", "*": "{*}"})

        def text(cell: Cell) -> str:
            return str(cell).replace("-", "$-$") if isinstance(cell, Measured) else _text(cell).translate(table)

        lines: list[Sequence[Cell]] = [self.header, *self.rows]
        header, *rows = (" & ".join(map(text, line)) + r" \\" for line in lines)
        start = f"\\begin{{tabular}}{{{''.join('l' if left else 'r' for left in self._of_text())}}}"
        return "\n".join([start, r"\hline", header, r"\hline", *rows, r"\hline", "\\end{tabular}\n"])

    def html(self) -> str:
        starts = [' class="text">' if left else ">" for left in self._of_text()]

        def text(cell: Cell) -> str:
            return (
                re.sub(r"\[.*", r"<small>\g<0></small>", str(cell))
                if isinstance(cell, Measured)
                else escape(_text(cell))
            )

        def line(cells: Sequence[Cell], tag: str) -> str:
            pairs = zip(starts, cells, strict=True)
            return "<tr>" + "".join(f"<{tag}{start}{text(cell)}</{tag}>" for start, cell in pairs) + "</tr>\n"

        body = "".join(line(row, "td") for row in self.rows)
        return f'<div class="table"><table>{line(self.header, "th")}{body}</table></div>'

    def csv(self) -> str:
        """Full precision, with a column for each number of a cell."""

        def parts(cell: Cell) -> dict[str, Cell]:
            if isinstance(cell, Spread | Measured):
                return {**cell.parts}
            return {"": escape_formula(cell) if isinstance(cell, str) else cell}

        rows = [[parts(cell) for cell in row] for row in self.rows]
        endings = [max((row[at] for row in rows), key=len, default={"": None}) for at in range(len(self.header))]
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(
            escape_formula(name + end) for name, ends in zip(self.header, endings, strict=True) for end in ends
        )
        for row in rows:
            filled = (
                [*cell.values(), *[None] * (len(ends) - len(cell))] for cell, ends in zip(row, endings, strict=True)
            )
            writer.writerow(value for values in filled for value in values)
        return out.getvalue()

    def _of_text(self) -> list[bool]:
        """The columns that are set to the left."""
        return [not at or all(isinstance(row[at], str) for row in self.rows) for at in range(len(self.header))]


def in_markdown(text: str) -> str:
    return re.sub(r"([\\|<>`*\[\]])", r"\\\1", _text(text))


def html_page(title: str, parts: Iterable[str]) -> str:
    """A page that needs nothing else, and may fetch nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width">'
        f"<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>\n" + "\n".join(parts) + "\n</html>\n"
    )


def _text(cell: Cell) -> str:
    return "-" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else " ".join(str(cell).split())
