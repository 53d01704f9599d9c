"""handspan ingest"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from handcore.errors import InputError
from handdata.items import Item, Origin, Skip
from handspan.cli.output import Json, print_json, quiet_stdout
from handspan.readers import FORMATS, items_of, reader_for


def ingest(
    format_: Annotated[str, typer.Argument(metavar="FORMAT", help=f"{', '.join(FORMATS)}, synthetic, or a plugin's.")],
    name: Annotated[str, typer.Option(help="The dataset's name. Ingesting again makes a new version.")],
    source: Annotated[Path | None, typer.Argument(help="The download's folder, or a label file.")] = None,
    split: Annotated[str | None, typer.Option(help="Put every row in train, val or test.")] = None,
    subset: Annotated[str | None, typer.Option(help="A part or setup of dexycb, hint or interhand.")] = None,
    side: Annotated[str | None, typer.Option(help="left or right, for rows that do not say.")] = None,
    licence: Annotated[str | None, typer.Option(help="The terms to record, and pass on to models.")] = None,
    credit: Annotated[str | None, typer.Option(help="Who made the data, passed on likewise.")] = None,
    labelled_by: Annotated[str | None, typer.Option(help="The model that made the labels, if one did.")] = None,
    labeller_licence: Annotated[str | None, typer.Option(help="That model's terms.")] = None,
    rows: Annotated[int | None, typer.Option(min=1, help="synthetic: how many pictures.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="synthetic: which ones.")] = None,
    clip_share: Annotated[float | None, typer.Option(min=0, max=1, help="synthetic: share of rows in clips.")] = None,
    clip_frames: Annotated[int | None, typer.Option(min=2, help="synthetic: frames in each clip.")] = None,
    backgrounds: Annotated[Path | None, typer.Option(help="synthetic: a folder of photos with no hands.")] = None,
    without: Annotated[str | None, typer.Option(help="synthetic: ingredients to leave out, as a,b.")] = None,
    as_json: Json = False,
) -> None:
    """Store a dataset as Parquet, in Handspan's convention."""
    from handcore.hints import checked_side
    from handdata.sample import split_named
    from handspan.env.settings import Settings
    from handspan.store import ingest as ingesting
    from handspan.store.datasets import Store

    given: dict[str, Any] = {"rows": rows, "seed": seed, "clip_share": clip_share, "clip_frames": clip_frames}
    given |= {"backgrounds": backgrounds, "without": without and without.lower().replace(",", " ").split()}
    rendering = {key: value for key, value in given.items() if value is not None}
    if format_.lower() == "synthetic":
        if subset:
            raise InputError("synthetic hands have no subsets: see --without")
        items, origin = _rendered(source, rendering)
    else:
        items, origin = _read(format_, source, subset, rendering)
    if labeller_licence and not labelled_by:
        raise InputError("--labeller-licence needs --labelled-by, the model's name")
    split = split_named(split) if split else None
    with quiet_stdout():
        settings = Settings.announced()
        origin = replace(origin, licence=licence or origin.licence, credit=credit or origin.credit)
        if labelled_by:
            origin = replace(origin, labelled_by=labelled_by, labeller_licence=labeller_licence or "not stated")
        mapper = ingesting.on_ray(settings)
        dataset = ingesting.ingest(items, origin, Store(settings.storage), name, mapper, split, checked_side(side))
    manifest = dataset.manifest
    if as_json:
        counts = {"rows": dataset.rows, "splits": manifest.counts, "skipped": manifest.skipped}
        print_json({"name": name, "version": dataset.version, **counts, "content_hash": manifest.content_hash})
    else:
        splits = ", ".join(f"{count} {split}" for split, count in manifest.counts.items())
        print(f"{dataset}: {dataset.rows} rows ({splits}), {sum(manifest.skipped.values())} skipped")


def _rendered(source: Path | None, options: dict[str, Any]) -> tuple[Iterable[Item | Skip], Origin]:
    from handspan.media.inputs import find_pictures
    from handspan.readers import synthetic

    if source:
        raise InputError("synthetic hands are rendered, so give no SOURCE")
    origin = synthetic.ORIGIN
    if folder := options.get("backgrounds"):
        photos = [synthetic.PhotoFile(Path(picture.uri)) for picture in find_pictures([str(folder)])]
        options = options | {"backgrounds": photos}
        origin = replace(origin, licence=f"{origin.licence}, over photos of unstated licence")
    return synthetic.read(**options), origin


def _read(
    format_: str, source: Path | None, subset: str | None, rendering: dict[str, Any]
) -> tuple[Iterable[Item | Skip], Origin]:
    reader = reader_for(format_)
    if source is None:
        raise InputError("SOURCE is missing: give the unpacked data")
    if not source.expanduser().exists():
        raise InputError(f"SOURCE {source} does not exist: give the unpacked data")
    if rendering:
        raise InputError(f"--{next(iter(rendering)).replace('_', '-')} is for the synthetic format only")
    return items_of(reader, source.expanduser().resolve(), subset), reader.ORIGIN
