"""handspan predict, handspan attach and handspan export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from handcore.errors import InputError
from handcore.hints import HINTS, MIN_SCORE, MIN_SCORE_HELP, Hints
from handspan.cli.output import Json, Model, checked_out, own_stdout, print_json, print_result, print_text, quiet_stdout
from handspan.env.console import say
from handspan.env.drafts import Results

if TYPE_CHECKING:
    from handcore.predictor import Predictor
    from handspan.media.inputs import MediaSource

Device = Annotated[
    Literal["auto", "cpu", "cuda"], typer.Option(case_sensitive=False, help="auto: the CPU here, and free GPUs on Ray.")
]
Threads = Annotated[int | None, typer.Option(min=1, help="For the model in this process. By default, every core.")]
CalibrationFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="One camera's, as OpenCV or ROS writes it; or a rig's, as Anipose's TOML."),
]
CameraName = Annotated[str | None, typer.Option(help="Which of the calibration's cameras took the inputs.")]
Unit = Annotated[str | None, typer.Option(help="Of a rig's calibration: mm, cm or m. By default, the hand tells.")]
Sync = Annotated[bool, typer.Option(help="Find when each of a rig's cameras started, from the hand.")]


def loaded(model: str, device: str, threads: int | None, runs_here: bool) -> "Predictor":
    """Work that goes to a cluster leaves the model on the CPU here, since a head node may have no GPU."""
    import handspan
    from handdata.probe import require_sound
    from handspan.env.settings import RaySettings

    on_gpu = device == "cuda" and (runs_here or not RaySettings.from_environment().ray_address)
    predictor = handspan.load(model, "cuda" if on_gpu else "cpu", threads=threads)
    require_sound(predictor)
    return predictor


def predict(
    model: Model,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Pictures, videos, folders, rigs, s3:// or webcam:0.")
    ],
    box: Annotated[str | None, typer.Option(help=HINTS["box"])] = None,
    intrinsics: Annotated[str | None, typer.Option(help=HINTS["intrinsics"])] = None,
    calibration: CalibrationFile = None,
    camera: CameraName = None,
    unit: Unit = None,
    sync: Sync = True,
    side: Annotated[str | None, typer.Option(help=HINTS["side"])] = None,
    hand_length: Annotated[str | None, typer.Option(help=HINTS["hand_length"])] = None,
    mirrored: Annotated[bool, typer.Option("--mirrored", help=HINTS["mirrored"])] = False,
    depth: Annotated[
        Path | None, typer.Option(help="An aligned depth picture, or a folder with one for each picture or frame.")
    ] = None,
    depth_step: Annotated[
        float | None, typer.Option(min=1e-6, max=1e3, metavar="MM", help="By default 1; for floating point, 1000.")
    ] = None,
    max_hands: Annotated[int | None, typer.Option(min=1, help="By default, all in a picture and 2 in a video.")] = None,
    min_score: Annotated[float, typer.Option(help=MIN_SCORE_HELP)] = MIN_SCORE,
    smooth: Annotated[bool, typer.Option(help="Filter a video's hands, and steady their bones.")] = True,
    out: Annotated[Path | None, typer.Option(help="Write a .jsonl or .csv file.")] = None,
    overlays: Annotated[Path | None, typer.Option(help="Draw the skeletons on copies in this folder.")] = None,
    mesh: Annotated[bool, typer.Option("--mesh", help="Draw meshes on the overlays instead.")] = False,
    gltf: Annotated[
        Path | None, typer.Option(help="Write each input's hands as skinned glTF: a folder, or one .glb.")
    ] = None,
    bvh: Annotated[Path | None, typer.Option(help="Write each track of a video as BVH in this folder.")] = None,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each picture or frame.")] = False,
) -> None:
    """Find the hands in pictures, and follow them through videos, or in 3D through the cameras of a rig."""
    from handcore.tracker import MOST_HANDS
    from handspan.inference.bulk import Outcome
    from handspan.inference.predicting import Outputs, Predicting
    from handspan.inference.syncing import mm_per_unit
    from handspan.inference.writers import opened_writers
    from handspan.media.calibrations import require_one_source
    from handspan.media.depths import depth_files
    from handspan.media.footage import find_inputs
    from handspan.media.inputs import MediaSource, output_stems

    given: dict[str, Any] = dict(zip(HINTS, (box, intrinsics, side, hand_length, mirrored), strict=True))
    hints = Hints.of(**given, max_hands=max_hands, min_score=min_score)
    require_one_source(intrinsics, calibration, camera)
    unit_mm = mm_per_unit(unit) if unit else None
    recordings, sources, lens = find_inputs(inputs, calibration, camera)
    if recordings and sources:
        raise InputError(f"{recordings[0].name} is a rig and {sources[0].name} is not: give them in separate commands")
    if recordings and (needless := [name for name, value in (given | {"depth": depth}).items() if value]):
        raise InputError(f"--{needless[0].replace('_', '-')} is for one camera, and {recordings[0].name} is a rig")
    if lens:
        given["intrinsics"] = lens
        hints = Hints.of(**given, max_hands=max_hands, min_score=min_score)
    rigs = {MediaSource(one.name, one.uri, video=True): one for one in recordings}
    files = [source for one in recordings for footage in one.footage for source in footage.sources] or sources
    sources = list(rigs) or sources
    videos = [source for source in sources if source.video]
    if bvh and not videos:
        raise InputError("--bvh needs a video, and the inputs are all pictures")
    if mesh and not overlays:
        raise InputError("--mesh needs --overlays FOLDER, where the meshes are drawn")
    if depth_step and not depth:
        raise InputError("--depth-step needs --depth")
    if depth and not hints.camera:
        raise InputError("--depth needs the colour camera's --intrinsics or --calibration")
    depths = depth_files(depth, depth_step, sources) if depth else {}
    if videos and max_hands and max_hands > MOST_HANDS:
        raise InputError(f"--max-hands is at most {MOST_HANDS} in a video")

    out = out and checked_out(out, ".jsonl", ".csv")
    stems = {s: stem for group in (files, sources) for s, stem in zip(group, output_stems(group), strict=True)}
    drawn = {s: checked_out(overlays / (stems[s] + s.overlay_suffix), ".jpg", ".mp4") for s in files if overlays}
    bvh_stems = {s: checked_out(bvh / f"{stems[s]}.bvh", ".bvh").with_suffix("") for s in videos if bvh}
    outputs = Outputs(drawn, mesh, bvh_stems, _glb_files(gltf, {s: stems[s] for s in sources}) if gltf else {})

    failures = []
    with own_stdout() as stdout, Results() as results:
        predictor = loaded(model, device, threads, runs_here=bool(videos))
        tracking = given | {"smooth": smooth, "min_score": min_score} | ({"max_hands": max_hands} if max_hands else {})
        with opened_writers(predictor.name, stdout, as_json, out, results, bool(rigs)) as writers:

            def report(outcome: Outcome) -> None:
                for writer in writers:
                    writer.write(outcome)
                if outcome.error:
                    failures.append(f"{outcome.source.name}: {outcome.error}")

            predicting = Predicting(predictor, hints, tracking, depths, outputs, bool(out), report, device, threads)
            if rigs:
                predicting.run_rigs(rigs, unit_mm, sync)
            else:
                predicting.run(sources)
        results.from_bad_input = len(failures) == len(sources)
    for written in filter(None, () if results.from_bad_input else dict.fromkeys((out, overlays, bvh, gltf))):
        say(f"wrote {written}")
    if failures:
        kind = "inputs" if videos else "pictures"
        count = f"{len(failures)} of {len(sources)} {kind} failed. The first is " if len(sources) > 1 else ""
        raise InputError(count + failures[0])


def _glb_files(place: Path, stems: "dict[MediaSource, str]") -> "dict[MediaSource, Path]":
    """`place` is a folder, or the file itself for one input."""
    if place.suffix.lower() not in (".glb", ".gltf"):
        return {source: checked_out(place / f"{stem}.glb", ".glb") for source, stem in stems.items()}
    if len(stems) > 1:
        raise InputError(f"--gltf {place} is one file, and there are {len(stems)} inputs: give a folder")
    return dict.fromkeys(stems, checked_out(place, ".glb"))


def attach(
    model: Model,
    finder: Annotated[str, typer.Option(metavar="MODEL", help="A model that has a finder.")],
    out: Annotated[Path | None, typer.Option(help="Write a model folder, instead of registering a version.")] = None,
    name: Annotated[str | None, typer.Option(help="Register under this name; by default, the model's.")] = None,
    as_json: Json = False,
) -> None:
    """Make a copy of a model that has another model's hand finder."""
    from handspan.env.location import checked_name
    from handspan.env.settings import Settings
    from handspan.registry import attaching

    with quiet_stdout():
        name = name and checked_name(name, "the model name")
        made = attaching.attach(model, finder, out, name, Settings.from_environment())
    print_result({"model": made}, made, as_json)


def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantise it, and check the loss on a dataset.")] = False,
    data: Annotated[
        str | None, typer.Option(help="--int8: that dataset; by default, the model's validation set.")
    ] = None,
    max_loss: Annotated[float, typer.Option(min=0, help="--int8: how far the error may rise, in per cent.")] = 5.0,
    as_json: Json = False,
) -> None:
    """Write a folder that runs the model with only NumPy, OpenCV and ONNX Runtime."""
    from handcore import cards
    from handspan.export import folder as exporting
    from handspan.registry.models import open_model
    from handspan.registry.terms import warn_of_terms

    if data and not int8:
        raise InputError("--data is for --int8 only")
    exporting.require_free(out)
    with quiet_stdout():
        loaded = open_model(model)
        if int8:
            from handspan.evaluation.quantising import Int8

            result = exporting.export(loaded, out, Int8.on(data, loaded.parts[cards.POSE].lineage, max_loss))
        else:
            result = exporting.export(loaded, out)
    with cards.opened(out) as card:
        warn_of_terms(result["model"], cards.lineage_of(card["parts"]))
    if as_json:
        print_json(result)
    elif check := result.get("int8"):
        scores = f"{check['objective']} {check['int8']:.2f} in int8, against {check['fp32']:.2f}"
        print_text(f"{result['folder']} has {scores} for {result['model']}, on {check['rows']} rows of {check['data']}")
    else:
        print_text(f"{result['folder']} agrees with {result['model']} within {result['agreement_mm']:.2g} mm")
