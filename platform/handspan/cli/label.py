"""handspan calibrate, handspan label, handspan review and handspan correct"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from handcore.errors import InputError
from handcore.hints import HINTS, Hints
from handspan.cli.output import Json, checked_out, print_json, print_result, print_table, quiet_stdout
from handspan.cli.predict import CalibrationFile, CameraName, Device, Sync, Threads, Unit, loaded
from handspan.env.console import say

ModelOption = Annotated[str, typer.Option("--model", metavar="MODEL", help="The model that finds the joints.")]
DatasetName = Annotated[str, typer.Argument(metavar="NAME", help="NAME[@VERSION][:SPLIT]")]


def calibrate(
    rig: Annotated[str, typer.Argument(metavar="RIG", help="A folder with a video, or pictures, for each camera.")],
    out: Annotated[Path, typer.Option(help="A .toml file; or for one camera's chessboard, .yaml or .xml.")],
    intrinsics: Annotated[
        list[str] | None,
        typer.Option(
            "--intrinsics",
            "--calibration",
            help="A file, a folder of files or fx,fy,cx,cy; each may follow CAMERA=. By default, the files in RIG.",
        ),
    ] = None,
    hand_length: Annotated[str | None, typer.Option(help=HINTS["hand_length"])] = None,
    sync: Sync = True,
    chessboard: Annotated[
        str | None, typer.Option(metavar="9x6", help="Find intrinsics, from a board with these inner corners.")
    ] = None,
    fisheye: Annotated[bool, typer.Option("--fisheye", help="--chessboard: the lens is a fisheye.")] = False,
    model: ModelOption = "builtin",
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Find a rig's poses and starts from a waving hand, or its lenses from a chessboard."""
    from handspan.env.drafts import replace_file
    from handspan.labelling import calibrating
    from handspan.media.calibrations import to_opencv, to_toml

    length_mm = Hints.of(hand_length=hand_length).hand_length_mm
    if fisheye and not chessboard:
        raise InputError("--fisheye is for --chessboard. A calibration file says by itself that its lens is one")
    if chessboard and (intrinsics or hand_length):
        raise InputError("--chessboard finds intrinsics alone. Give its file and --hand-length to a second command")
    out = checked_out(out, ".toml", *((".yaml", ".yml", ".xml") if chessboard else ()))
    with quiet_stdout():
        if chessboard:
            cameras, facts = calibrating.lenses(rig, chessboard, fisheye, several=out.suffix.lower() == ".toml")
        else:
            recording = calibrating.rig_at(rig, intrinsics or [])
            cameras, facts = calibrating.poses(
                loaded(model, device, threads, runs_here=True), recording, length_mm, sync
            )
    text = to_toml(cameras) if out.suffix.lower() == ".toml" else to_opencv(cameras[0], out.suffix.lower())
    replace_file(out, text.encode(errors="backslashreplace"))
    say(f"wrote {out}")
    if as_json:
        print_json({"out": str(out), "cameras": facts})
    else:
        print_table(list(facts[0]), [list(one.values()) for one in facts])


def label(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Videos, photos, folders or rigs.")],
    name: Annotated[str, typer.Option(help="The dataset's name. Labelling again makes a new version.")],
    model: ModelOption = "builtin",
    intrinsics: Annotated[str | None, typer.Option(help=HINTS["intrinsics"])] = None,
    calibration: CalibrationFile = None,
    camera: CameraName = None,
    unit: Unit = None,
    sync: Sync = True,
    max_hands: Annotated[int, typer.Option(min=1, max=8, help="In one picture or moment.")] = 2,
    split: Annotated[str | None, typer.Option(help="Put every row in train, val or test.")] = None,
    licence: Annotated[str, typer.Option(help="The footage's terms, to pass on to models.")] = "not stated",
    credit: Annotated[str, typer.Option(help="Who made it, passed on likewise.")] = "",
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Make a dataset from footage. A rig's labels are triangulated; one camera's are the model's own."""
    from handdata.items import Origin
    from handdata.sample import split_named
    from handspan.env.location import checked_name
    from handspan.env.settings import Settings
    from handspan.inference.syncing import mm_per_unit, settled
    from handspan.labelling import run
    from handspan.labelling.lenses import lens_of
    from handspan.media.calibrations import require_one_source
    from handspan.media.footage import find_inputs

    checked_name(name, "the dataset name")
    require_one_source(intrinsics, calibration, camera)
    split, unit_mm = split and split_named(split), mm_per_unit(unit) if unit else None
    rigs, others, lens = find_inputs(sources, calibration, camera)
    lens = lens_of(intrinsics) if intrinsics else lens
    tasks = run.tasks_for_one_camera(others, lens)
    with quiet_stdout():
        settings = replace(Settings.announced(use_mlflow=False), device=device)
        predictor = loaded(model, device, threads, runs_here=False)
        if not predictor.detector:
            raise InputError(f"{predictor.name} cannot find hands. Give it a finder with `handspan attach`")
        if others and not lens:
            say("with no --calibration or --intrinsics, the rows' 3D joints are those of an assumed 60 degree lens")
        tasks += [task for rig in rigs for task in run.stretches_of(settled(predictor, rig, unit_mm, sync), sync)]
        dataset = run.label(predictor, tasks, Origin("label", licence, credit), settings, name, split, max_hands)
    _print_dataset(dataset, as_json, f"labelled by {dataset.manifest.origin.labelled_by}")


def review(
    name: DatasetName,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    count: Annotated[int, typer.Option(min=1, max=5000, help="How many hands.")] = 50,
    skip: Annotated[int, typer.Option(min=0, help="Pass over this many, which were looked at already.")] = 0,
    as_json: Json = False,
) -> None:
    """Write a dataset's least certain hands as COCO keypoints, to correct in CVAT or Label Studio."""
    from handspan.env.settings import Settings
    from handspan.labelling.reviewing import ANNOTATIONS, least_certain, write_review
    from handspan.store.datasets import Store

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out} must be a new or empty folder, so that no corrections are lost")
    dataset = Store(Settings.from_environment().storage).open(name)
    rows = least_certain(dataset, count, skip)
    write_review(rows, out)
    line = f"{out} has {len(rows)} hands of {dataset}. Correct them, then run `handspan correct {dataset.name} FILE`"
    print_result({"annotations": str(out / ANNOTATIONS), "ids": [row.id for row in rows]}, line, as_json)


def correct(
    name: DatasetName,
    file: Annotated[Path, typer.Argument(help="The editor's COCO export: JSON, ZIP or a folder.")],
    as_json: Json = False,
) -> None:
    """Take back the hands that `review` wrote, corrected, as a new version of the dataset."""
    from handspan.env.settings import Settings
    from handspan.labelling.correcting import changes_in
    from handspan.store.datasets import Store
    from handspan.store.ingest import revise

    store = Store(Settings.from_environment().storage)
    dataset = store.open(name)
    changes, reviewed = changes_in(file.expanduser(), dataset)
    removed = sum(sample is None for sample in changes.values())
    counts = {"corrected": len(changes) - removed, "removed": removed, "unchanged": reviewed - len(changes)}
    if not changes:
        say("nothing was changed, so there is no new version")
    note = ", ".join(f"{count} {what}" for what, count in counts.items())
    _print_dataset(revise(dataset, store, changes) if changes else dataset, as_json, note, **counts)


def _print_dataset(dataset: Any, as_json: bool, note: str, **more: int) -> None:
    manifest = dataset.manifest
    document = {"name": dataset.name, "version": dataset.version, "rows": dataset.rows, "splits": manifest.counts}
    document |= {"skipped": manifest.skipped, "labelled_by": manifest.origin.labelled_by}
    splits = ", ".join(f"{count} {split}" for split, count in manifest.counts.items())
    line = f"{dataset}: {dataset.rows} rows ({splits}), {note}"
    print_result(document | {"content_hash": manifest.content_hash} | more, line, as_json)
