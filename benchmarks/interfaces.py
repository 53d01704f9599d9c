"""Every command, Python call, HTTP request and stream, timed on a small input and on one ten times the size.

    python benchmarks/interfaces.py work [--model builtin] [--only predict HTTP]

The inputs are rendered: 640x480 pictures and videos of two hands, and a dataset. They are kept in WORK, and the store
is made anew. A command's time includes its start. A row with no large input does not depend on one.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import aiohttp
import numpy as np
from urllib3 import encode_multipart_formdata
from websockets.sync.client import connect

import handspan
from _rigs import printed, rendered_rig
from handcore.images import encode_jpeg
from handcore.skeleton import tight_box
from handdata.rendering.scene import Scene
from handspan.evaluation.tables import Table
from serving import Target, server
from video import Clip

FRAMES, ROWS, STEPS = 20, 40, 5  # in the small inputs

# What it is, what its input is counted in, the small input's count, and the work for a count.
Case = tuple[str, str, int | None, Callable[[int], object]]


class Inputs:
    def __init__(self, work: Path) -> None:
        self.work, self.out = work, work / "out"
        shutil.rmtree(self.out, ignore_errors=True)
        os.environ["HANDSPAN_STORAGE"] = str(self.out / "store")
        for count in (FRAMES, 10 * FRAMES):
            if not (work / f"rig-{count}-cam0-cam1.toml").exists():
                rendered_rig(7, work / f"rig-{count}", count, late=(0, 0)).calibration()
        self.frames = Clip.read(self.video(10 * FRAMES)).frames
        self.jpegs = [encode_jpeg(frame, 90) for frame in self.frames]
        for count in (FRAMES, 10 * FRAMES):
            self.photos(count).mkdir(parents=True)
            for at, jpeg in enumerate(self.jpegs[:count]):
                (self.photos(count) / f"{at}.jpg").write_bytes(jpeg)

    def video(self, count: int) -> Path:
        return self.work / f"rig-{count}/cam0.mp4"

    def photos(self, count: int) -> Path:
        return self.out / f"photos-{count}"


def commands(inputs: Inputs, model: str) -> Iterator[Case]:
    """In an order in which each has what it needs. {n} is the count."""
    lens = "--calibration {rig}-cam0-cam1.toml"
    tiny = "data.train=r400 data.val=r400:val train.steps={n} model.pretrained=false"
    for name, unit, small, line in (
        ("--version", "", None, "--version"),
        ("recipes", "", None, "recipes"),
        ("predict, one photo", "", None, "predict {model} {photos}/0.jpg --json"),
        ("predict, photos", "photos", FRAMES, "predict {model} {photos} --out {out}/a.csv"),
        ("predict, video", "frames", FRAMES, "predict {model} {video} --out {out}/a.jsonl"),
        ("predict, BVH and glTF", "frames", FRAMES, "predict {model} {video} --bvh {out} --gltf {out}"),
        ("predict, mesh overlay", "frames", FRAMES, "predict {model} {video} --overlays {out} --mesh"),
        ("predict, rig of two", "moments", FRAMES, "predict {model} {rig} --json --no-sync --unit mm " + lens),
        ("calibrate", "moments", FRAMES, "calibrate {rig} --out {out}/c.toml --intrinsics {rig}-cam0-cam1.toml"),
        ("label", "frames", FRAMES, "label {video} --model {model} --name l{n} " + lens),
        ("review", "hands", 2, "review l200 --count {n} --out {out}/review-{n}"),
        ("correct", "hands", 2, "correct l200 {out}/review-{n}/cvat.zip"),
        ("ingest synthetic", "rows", ROWS, "ingest synthetic --name r{n} --rows {n} --clip-share 0"),
        ("ingest empty", "photos", FRAMES, "ingest empty {photos} --name e{n}"),
        ("data list", "", None, "data list"),
        ("data dump", "rows", ROWS, "data dump r{n}"),
        ("data show", "rows", ROWS, "data show r{n} --out {out}/s.png"),
        ("data check", "rows", ROWS, "data check r{n} --out {out}/c.png"),
        ("evaluate, model", "rows", ROWS, "evaluate {model} --data r{n}:all --predictions {out}/p{n}.jsonl"),
        ("evaluate, file", "rows", ROWS, "evaluate {out}/p{n}.jsonl --data r{n}:all"),
        ("train", "steps", STEPS, "train scat-plain " + tiny),
        ("train --local", "steps", STEPS, "train scat-plain --local " + tiny),
        ("tune --local", "steps", STEPS, "tune precision --local seeds=1 " + tiny),
        ("attach", "", None, "attach builtin-fast --finder builtin --name fast"),
        ("export", "", None, "export models:/scat-plain/1 --out {out}/export"),
        ("promote, first", "", None, "promote models:/scat-plain/1"),
        ("promote", "", None, "promote models:/scat-plain/2 --force"),
        ("rollback", "", None, "rollback scat-plain"),
        ("runs", "", None, "runs"),
        ("models", "", None, "models"),
        ("doctor", "", None, "doctor"),
    ):

        def run(count: int, line: str = line) -> None:
            files = {"photos": inputs.photos(count or FRAMES), "video": inputs.video(count), "out": inputs.out}
            printed(*(word.format(n=count, model=model, rig=files["video"].parent, **files) for word in line.split()))

        yield f"handspan {name}", unit, small, run


def calls(inputs: Inputs, name: str) -> Iterator[Case]:
    model, scene = handspan.load(name), Scene(3)
    rgb, depth, box = scene.render(), scene.depth_picture(), tight_box(scene.camera.project(scene.joints_mm()))

    def tracked(use: Callable[..., object], count: int) -> None:
        tracker = model.tracker()
        for frame in inputs.frames[:count]:
            use(frame, tracker.update(frame))

    yield "Python: load", "", None, lambda _: handspan.load(name)
    yield "Python: predict", "photos", FRAMES, lambda count: list(map(model.predict, inputs.frames[:count]))
    for title, more in (("a box", {}), ("a box and depth", {"depth": depth})):
        predict = partial(model.predict, rgb, box, scene.camera, scene.side, **more)
        yield f"Python: predict, {title}", "photos", FRAMES, lambda count, one=predict: [one() for _ in range(count)]
    for title, use in (
        ("tracker", lambda frame, hands: None),
        ("tracker, angles", lambda frame, hands: [hand.angles_deg for hand in hands]),
        ("tracker, meshes", lambda frame, hands: [hand.mesh() for hand in hands]),
        ("tracker, draw", handspan.draw),
    ):
        yield f"Python: {title}", "frames", FRAMES, partial(tracked, use)


def requests(inputs: Inputs, model: str, stack: ExitStack) -> Iterator[Case]:

    urls: list[str] = []

    def target(jpeg: bytes) -> Target:
        return Target(f"{urls[0]}/v1/predict", *encode_multipart_formdata({"image": ("hand", jpeg)}))

    def start(_: int) -> None:
        process, url = stack.enter_context(server("handspan", "serve", model))
        urls.append(url)
        asyncio.run(target(inputs.jpegs[0]).first_reply(process))

    async def post(count: int, clients: int) -> None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=clients)) as session:
            await asyncio.gather(*(target(jpeg).ask(session) for jpeg in inputs.jpegs[:count]))

    def stream(count: int) -> None:
        with connect(f"{urls[0].replace('http', 'ws')}/v1/stream", proxy=None) as socket:
            for at, jpeg in enumerate(inputs.jpegs[:count]):
                socket.send(json.dumps({"time_s": at / 30}))
                socket.send(jpeg)
                assert "error" not in json.loads(socket.recv())

    yield "HTTP: serve, to its first reply", "", None, start
    yield "HTTP: predict, one client", "photos", FRAMES, lambda count: asyncio.run(post(count, 1))
    yield "HTTP: predict, eight clients", "photos", FRAMES, lambda count: asyncio.run(post(count, 8))
    yield "HTTP: WebSocket", "frames", FRAMES, stream


def seconds(work: Callable[[int], object], count: int) -> float:
    start = time.perf_counter()
    work(count)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--model", default="builtin-fast")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names have one of these")
    options = parser.parse_args()
    inputs, rows = Inputs(options.work.resolve()), []
    with ExitStack() as stack:
        kinds = (commands, calls, partial(requests, stack=stack))
        for name, unit, small, work in (case for kind in kinds for case in kind(inputs, options.model)):
            if any(part in name for part in options.only):
                print(name, file=sys.stderr, flush=True)
                times = [seconds(work, count) for count in ((small, 10 * small) if small else (0,))]
                more = [times[1], float(1000 * np.diff(times)[0] / (9 * small))] if small else ["", ""]
                rows.append([name, f"{small} {unit}" if small else "", times[0], *more])
    print(Table(["Interface", "Small input", "Seconds", "At ten times", "ms for each more"], rows).markdown())


if __name__ == "__main__":
    main()
