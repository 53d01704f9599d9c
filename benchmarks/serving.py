"""`handspan serve` beside `mlflow models serve` and the in-process call: one model, one picture, one run.

    handspan attach builtin-fast --finder builtin --name fast
    python benchmarks/serving.py models:/fast/1 hand.jpg --box 180,120,420,380 --json

Both servers run the same ONNX graph, have their defaults and stay up throughout; the load alternates between them.
Each client sends its next request when it has the last reply. The clients run on this machine too.
"""

import argparse
import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from urllib3 import encode_multipart_formdata

import handspan
from handcore.predictor import Predictor
from handspan.env.settings import Settings
from handspan.media.photos import decode_photo

CLIENTS = (1, 16)


@dataclass(frozen=True)
class Target:
    url: str
    body: bytes
    content_type: str

    async def ask(self, session: aiohttp.ClientSession) -> bytes:
        async with session.post(self.url, data=self.body, headers={"Content-Type": self.content_type}) as reply:
            reply.raise_for_status()
            return await reply.read()

    async def first_reply(self, process: subprocess.Popen[bytes]) -> dict:
        async with aiohttp.ClientSession() as session:
            while process.poll() is None:
                with suppress(aiohttp.ClientError):
                    return json.loads(await self.ask(session))
                await asyncio.sleep(0.5)
        raise SystemExit(f"{process.args} ended")

    async def load(self, clients: int, seconds: float) -> tuple[list[float], float]:
        """Each request's duration, and the time that they all took."""
        durations, began = [], time.perf_counter()

        async def client(session: aiohttp.ClientSession) -> None:
            while (start := time.perf_counter()) < began + seconds:
                await self.ask(session)
                durations.append(time.perf_counter() - start)

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(client(session) for _ in range(clients)))
        return durations, time.perf_counter() - began


@contextmanager
def server(*arguments: str) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": Settings.from_environment().tracking_uri,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HANDSPAN_TOKEN": "",
    }
    command = [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    handle = psutil.Process(process.pid)
    try:
        yield process, f"http://127.0.0.1:{port}"
    finally:
        for one in [*handle.children(recursive=True), handle] if handle.is_running() else []:
            with suppress(psutil.NoSuchProcess):
                one.kill()


def in_process(
    predictor: Predictor, picture: bytes, fields: dict[str, str], seconds: float
) -> tuple[list[float], float]:
    durations, began = [], time.perf_counter()
    while (start := time.perf_counter()) < began + seconds:
        for hand in predictor.predict(decode_photo(picture), **fields):
            hand.to_json()
        durations.append(time.perf_counter() - start)
    return durations, time.perf_counter() - began


def summary(rounds: list[tuple[list[float], float]]) -> dict[str, float]:
    durations = 1000 * np.concatenate([durations for durations, _ in rounds])
    p50, p99 = np.percentile(durations, (50, 99)).round(1).tolist()
    return {"p50_ms": p50, "p99_ms": p99, "requests_per_second": round(len(durations) / sum(t for _, t in rounds), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="models:/NAME/VERSION")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--box")
    parser.add_argument("--side", help="without it, each request runs the crop and its mirror")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement in each round")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    picture, fields = given.picture.read_bytes(), {key: value for key in ("box", "side") if (value := vars(given)[key])}

    with ExitStack() as stack:
        ours, our_url = stack.enter_context(server("handspan", "serve", given.model))
        theirs, their_url = stack.enter_context(
            server("mlflow", "models", "serve", "-m", given.model, "--env-manager", "local")
        )
        local = {"in process": handspan.load(given.model)}
        record = {"image": base64.b64encode(picture).decode(), **fields}
        form = encode_multipart_formdata({"image": ("hand", picture), **fields})
        as_json = json.dumps({"dataframe_records": [record]}).encode()
        targets = {
            "handspan": Target(f"{our_url}/v1/predict", *form),
            "mlflow": Target(f"{their_url}/invocations", as_json, "application/json"),
        }
        [our_hand] = asyncio.run(targets["handspan"].first_reply(ours))["hands"]
        [[their_hand]] = asyncio.run(targets["mlflow"].first_reply(theirs))["predictions"]
        np.testing.assert_allclose(our_hand["joints_mm"], their_hand["joints_mm"], atol=0.1)

        rounds: dict[str, list[tuple[list[float], float]]] = {}
        for target in targets.values():
            asyncio.run(target.load(max(CLIENTS), 2))  # to warm up
        for _ in range(given.rounds):
            for name, predictor in local.items():
                rounds.setdefault(name, []).append(in_process(predictor, picture, fields, given.seconds / 2))
            for clients in CLIENTS:
                for name, target in targets.items():
                    rounds.setdefault(f"{name}, {clients}", []).append(asyncio.run(target.load(clients, given.seconds)))

    rows = {name: summary(measured) for name, measured in rounds.items()}
    verdict = {
        "throughput_ratio": rows["handspan, 16"]["requests_per_second"] / rows["mlflow, 16"]["requests_per_second"],
        "overhead_ms": rows["handspan, 1"]["p50_ms"] - rows["in process"]["p50_ms"],
    }
    if given.json:
        print(json.dumps({"measurements": rows, **verdict}))
    else:
        for name, values in [*rows.items(), ("", verdict)]:
            print(f"{name:20}", *(f"{key} {value:<7.1f}" for key, value in values.items()))


if __name__ == "__main__":
    main()
