"""How well each model's tracker, and MediaPipe's, holds two hands, with no boxes, sides or intrinsics given.

Real clips have no labels, so they give the frames with one left and one right hand, and `--sheets` draws the tracks,
to look for any that is not on a hand. In the rendered clips two hands move before a portrait, and cross. A rendered
hand is found by the nearest reported one within half its size. MediaPipe has no identities, so its side stands for one.

    python benchmarks/two_hands.py builtin builtin-fast --clips two-hands --faces faces --mediapipe PYTHON
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

import handspan
from _measured import measured
from handcore.detector import centre_distance, xys_of
from handcore.drawing import with_hands
from handcore.hand import Hand
from handcore.images import encode_png, pixels_of
from handcore.skeleton import tight_box
from handdata import sheets
from handdata.collages import Collage, Layer
from handdata.rendering.backgrounds import background
from handdata.rendering.scene import Scene
from handspan.evaluation.intervals import Units
from handspan.evaluation.tables import Measured, Table
from video import Clip, Run, run_handspan, run_mediapipe

_SIZE, _FRAMES, _HAND_SCALE = 480, 60, 0.9
_SEED = 2**32 + 1  # above that of any run's renders
_KINDS = {"one person": ("right", "left"), "two people's right hands": ("right", "right")}
_PICTURED = 8  # frames of each clip, and one more for each track

Truth = list[list[np.ndarray]]  # each frame's boxes


def rendered(number: int, sides: Sequence[str], face: np.ndarray) -> tuple[Clip, Truth]:
    """The hands start apart, and by turns either meet or change places."""
    scenes = [Scene(_SEED, number, at * (sides[0] == sides[1]), without=["objects", "gloves"]) for at in range(2)]
    ground = background(np.random.default_rng(number), _SIZE)
    ground[-_SIZE * 3 // 4 :, _SIZE // 8 : -_SIZE // 8] = cv2.resize(face, (_SIZE * 3 // 4,) * 2)
    clip, truth = Clip([], [None] * _FRAMES), []
    for frame in range(_FRAMES):
        collage, apart = Collage(ground), 130 * np.cos(np.pi * frame / _FRAMES * (1 + number % 2))
        apart = 85 + apart / 3 if number % 2 else apart
        truth.append([])
        for at, (scene, side) in enumerate(zip(scenes, sides, strict=True)):
            layer = Layer.rendered(scene, frame + at * _FRAMES)
            size = _HAND_SCALE * xys_of(tight_box(layer.points_px))[2]
            box_xys = np.array([_SIZE / 2 + apart * (2 * at - 1), 270 + 30 * at, size])
            collage.lay(layer, box_xys, mirrored=scene.side != side)
            truth[-1].append(box_xys)
        clip.frames.append(collage.pixels)
    return clip, truth


def share(values: Sequence[Sequence[float]]) -> Measured:
    """In per cent, of each clip's yes or no, with whole clips left out for the interval."""
    clips = np.repeat(range(len(values)), list(map(len, values)))
    return measured(np.concatenate(values), Units("groups", clips), share=True)


def real_scores(runs: Sequence[Run]) -> list:
    sides = [[sorted(hand.side for hand in hands) for hands in run.every] for run in runs]
    both = [[one == ["left", "right"] for one in clip] for clip in sides]
    alike = sum(len(one) > len(set(one)) for clip in sides for one in clip)
    tracks = sum(len({hand.track_id for hands in run.every for hand in hands} - {None}) for run in runs)
    return [sum(map(len, both)), sum(map(sum, both)), share(both), alike, tracks or None]


def matched(hands: Sequence[Hand], boxes_xys: Sequence[np.ndarray]) -> dict[int, Hand]:
    distances = {
        (at, hand): centre_distance(xys_of(tight_box(hand.joints_px)), box_xys)
        for at, box_xys in enumerate(boxes_xys)
        for hand in hands
    }
    found: dict[int, Hand] = {}
    for at, hand in sorted(distances, key=distances.get):
        if distances[at, hand] < 0.5 and at not in found and hand not in found.values():
            found[at] = hand
    return found


def rendered_scores(runs: Sequence[Run], truths: Sequence[Truth], sides: Sequence[str]) -> list:
    found, right, switches, false = [], [], 0, 0
    for run, truth in zip(runs, truths, strict=True):
        frames = list(map(matched, run.every, truth))
        found.append([at in one for one in frames for at in range(2)])
        right.append([hand.side == sides[at] for one in frames for at, hand in one.items()])
        false += sum(map(len, run.every)) - sum(map(len, frames))
        for at in range(2):
            switches += sum(a != b for a, b in pairwise(f[at].track_id or f[at].side for f in frames if at in f))
    return [share(found), share(right), switches, false]


def sheet_of(clips: Sequence[Clip], runs: Sequence[Run]) -> bytes:
    tiles = []
    for number, (clip, run) in enumerate(zip(clips, runs, strict=True)):
        lasts = {hand.track_id: at for at, hands in enumerate(run.every) for hand in hands}
        for at in sorted({*sheets.evenly(_PICTURED, len(clip.frames)), *lasts.values()}):
            drawn = cv2.resize(with_hands(clip.frames[at], run.every[at]), (240, 240), interpolation=cv2.INTER_AREA)
            tiles.append(sheets.caption(drawn, f"clip {number}, frame {at}"))
    return encode_png(sheets.sheet(tiles, 12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--clips", type=Path, help="a folder of MP4 files that show two hands")
    parser.add_argument("--faces", type=Path, help="a folder of JPEG portraits, for the rendered clips")
    parser.add_argument("--rendered", type=int, default=4, help="clips of each kind")
    parser.add_argument("--mediapipe", metavar="PYTHON", help="the interpreter that has it")
    parser.add_argument("--sheets", type=Path, help="a folder for the drawn tracks")
    options = parser.parse_args()
    runners: dict[str, Callable[[Clip], Run]] = {
        name: partial(run_handspan, handspan.load(name, threads=1), most=2) for name in options.models
    } | ({"MediaPipe": partial(run_mediapipe, options.mediapipe, most=2)} if options.mediapipe else {})

    def report(title: str, clips: Sequence[Clip], columns: list[str], scores: Callable[[list[Run]], list]) -> None:
        rows = []
        for name, runner in runners.items():
            runs = list(map(runner, clips))
            rows.append([name, *scores(runs)])
            if options.sheets:
                options.sheets.mkdir(parents=True, exist_ok=True)
                (options.sheets / f"{title}, {Path(name).name}.png").write_bytes(sheet_of(clips, runs))
        print(Table([title, *columns], rows).markdown(), flush=True)

    if options.clips:
        columns = ["frames", "left and right", "%", "two of one side", "tracks"]
        report("real", [Clip.read(path) for path in sorted(options.clips.glob("*.mp4"))], columns, real_scores)
    faces = sorted(options.faces.glob("*.jpg")) if options.faces else []
    for kind, sides in _KINDS.items() if faces else ():
        made = [rendered(at, sides, pixels_of(faces[at * 17 % len(faces)])) for at in range(options.rendered)]
        scores = partial(rendered_scores, truths=[truth for _, truth in made], sides=sides)
        report(kind, [clip for clip, _ in made], ["found %", "side right %", "switches", "false hands"], scores)


if __name__ == "__main__":
    main()
