"""handspan data"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handcore.errors import InputError
from handspan.cli.output import Json, checked_out, print_json, print_result, print_table, print_text, quiet_stdout
from handspan.env.drafts import replace_file

if TYPE_CHECKING:
    from handdata.sample import Row
    from handspan.store.datasets import Store

app = typer.Typer(help="Look at stored datasets.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="NAME[@VERSION][:SPLIT]")]
_DUMPED_AS_THEY_ARE = (
    *("source", "split", "side", "subject", "group", "track", "frame", "frame_step", "fps", "wrist_from"),
    *("capture", "camera_name", "time_s", "labeller", "box_from", "columns"),
)


def _store() -> "Store":
    from handspan.env.settings import Settings
    from handspan.store.datasets import Store

    return Store(Settings.announced().storage)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the newest version of every dataset."""
    from handdata.sample import SPLITS

    store = _store()
    entries: list[dict[str, Any]] = [
        {
            "name": dataset.name,
            "version": dataset.version,
            "format": dataset.manifest.origin.format,
            "rows": dataset.rows,
            "splits": dataset.manifest.counts,
            "skipped": dataset.manifest.skipped,
            "licence": dataset.manifest.origin.licence,
        }
        for dataset in map(store.open, store.names())
    ]
    if as_json:
        print_json(entries)
    else:
        rows = [[e["name"], e["version"], e["format"], *map(e["splits"].get, SPLITS), e["licence"]] for e in entries]
        print_table(["name", "version", "format", *SPLITS, "licence"], rows)


@app.command()
def show(
    out: Annotated[Path, typer.Option(help="The PNG file to write.")],
    name: Annotated[str | None, typer.Argument(help="NAME[@VERSION][:SPLIT]; by default, the recipe's data.")] = None,
    rows: Annotated[int, typer.Option(min=1, max=600, help="How many, evenly spaced.")] = 24,
    recipe: Annotated[str | None, typer.Option(help="Draw crops as this recipe augments them for training.")] = None,
    stage: Annotated[str | None, typer.Option(help="--recipe: that stage of it; by default, the first.")] = None,
    keys: Annotated[list[str] | None, typer.Option("--set", help="--recipe: KEY=VALUE. Repeatable.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a contact sheet of hands with their skeletons."""
    from handcore.images import encode_png
    from handdata import sheets
    from handspan.env.settings import Settings
    from handspan.store.reading import rows_at

    if not recipe and (stage or keys):
        raise InputError("--stage and --set need --recipe")
    store = _store()
    dataset = store.open(name) if name else None
    out = checked_out(out, ".png")
    if recipe:
        from handspan.config.documents import parse_overrides
        from handspan.config.loading import load_recipe

        loaded = load_recipe(recipe, parse_overrides(keys or []))
        with quiet_stdout():
            from handspan.training.preview import batch_tiles

            tiles = batch_tiles(loaded, stage, dataset, rows, Settings.from_environment())
    elif dataset:
        shown = rows_at(dataset.row_groups, sheets.evenly(rows, dataset.rows))
        tiles = [sheets.row_tile(row, f"{row.sample.source}  {row.sample.side}") for row in shown]
    else:
        raise InputError("give a dataset's NAME, or --recipe")
    replace_file(out, encode_png(sheets.sheet(tiles)))
    print_result({"picture": str(out), "rows": len(tiles)}, str(out), as_json)


@app.command()
def dump(
    name: Name,
    pictures: Annotated[
        Path | None, typer.Option(help="Also write each picture to this folder, and name it in its rows' `image`.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print every row's labels as JSON Lines, with or without --json. An unknown joint is null."""
    from handspan.store.datasets import Reference
    from handspan.store.pictures import write_pictures
    from handspan.store.reading import iter_rows

    dataset = _store().open(name)
    rows = iter_rows(dataset.row_groups, pictures=False)
    if not pictures:
        for row in rows:
            print_json(_dumped(row))
        return
    listed, folder = list(rows), checked_out(pictures / "any.png", ".png").parent
    data = str(Reference(dataset.name, dataset.version))
    for places, path in write_pictures(dataset, listed, folder):
        for at in places:
            print_json({"id": listed[at].id, "data": data, "image": str(path)} | _dumped(listed[at]))


def _dumped(row: "Row") -> dict[str, Any]:
    from handcore.skeleton import known

    def joints(array: Any) -> list[Any] | None:
        listed = [joint if seen else None for joint, seen in zip(array.round(4).tolist(), known(array), strict=True)]
        return listed if any(listed) else None

    def rounded(array: Any, digits: int) -> list[Any] | None:
        return None if array is None else array.round(digits).tolist()

    sample, camera = row.sample, row.sample.camera
    return {
        "id": row.id,
        **{key: getattr(sample, key) for key in _DUMPED_AS_THEY_ARE},
        "joints_px": joints(sample.joints_px),
        "joints_mm": joints(sample.joints_mm),
        "box_px": row.box_px.round(4).tolist(),
        "intrinsics": camera and [round(value, 4) for value in camera.intrinsics],
        "distortion": camera and [round(value, 8) for value in camera.distortion],
        "fisheye": camera and camera.fisheye,
        "size": row.size,
        "world_to_camera": rounded(sample.world_to_camera, 6),
        "confidence": rounded(sample.confidence, 4),
    }


@app.command()
def check(
    name: Name,
    out: Annotated[Path | None, typer.Option(help="The PNG of the worst rows; by default, in storage.")] = None,
    rows: Annotated[int | None, typer.Option(min=1, help="Check about this many, evenly spaced, not all.")] = None,
    as_json: Json = False,
) -> None:
    """Look for wrong units, joint orders, sides and cameras, blank pictures and leaks. Exits 1 if one fails."""
    from handcore.images import encode_png
    from handdata import sheets
    from handspan.env.console import progress, say
    from handspan.store import checks
    from handspan.store.reading import by_file, read_rows, rows_at, spread

    dataset = _store().open(name)
    out = out and checked_out(out, ".png")
    groups = spread(dataset.row_groups, rows or dataset.rows)
    measures: list[checks.Measures] = []
    with progress(f"check {dataset}", sum(group.rows for group in groups)) as bar:
        for file in by_file(groups):
            measures += map(checks.measure, read_rows(file))
            bar.update(len(measures))
    findings = checks.findings_of(measures, dataset.manifest)
    verdict = checks.verdict_of(findings)
    picture = None
    worst = [(finding.check, row) for finding in findings for row in rows_at(groups, finding.worst[:6])]
    if worst:
        png = encode_png(sheets.sheet([sheets.row_tile(r, f"{r.sample.source}: {check}") for check, r in worst]))
        folder = dataset.folder / "checks"
        file_name = f"{dataset.version}-{dataset.split or 'all'}.png"
        try:
            if out:
                replace_file(out, png)
            else:
                folder.write(file_name, png)
            picture = str(out or folder / file_name)
        except OSError as error:  # a full or read-only disk does not cost the findings
            say(f"the worst rows were not drawn to {out or folder}: {error.strerror or error}. Name a file with --out")
    if as_json:
        listed = [{"check": check, "source": row.sample.source} for check, row in worst]
        found = {"checks": [finding.to_json() for finding in findings], "worst": listed, "picture": picture}
        print_json({"data": str(dataset), "verdict": verdict, "rows": len(measures), **found})
    else:
        table = [
            [f.check, f.verdict if f.judged else "no data", f"{f.flagged} of {f.judged}", f.message] for f in findings
        ]
        print_table(["check", "result", "flagged", ""], table)
        print(f"\n{dataset}: {'passed with warnings' if verdict == 'warning' else verdict}")
        if picture:
            print_text(f"The worst rows: {picture}")
    if verdict == "failed":
        raise typer.Exit(1)
