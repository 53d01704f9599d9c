"""Real servers for tests, on loopback, contacting nothing outside."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from helpers import kill_tree, wait_until


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(arguments, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=output, **options)
        try:
            yield process
        finally:
            kill_tree(process)


@contextmanager
def s3_server(folder):
    """SeaweedFS with the bucket `hands`. Gives the variables that reach it."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    weed = shutil.which("weed")
    assert weed, "SeaweedFS is not on PATH; `make test` installs it"
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    environment = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
    }
    options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=40"
    arguments = [weed, "server", f"-dir={folder}", "-s3", "-s3.port.iceberg=0", *options.split()]
    arguments += [f"-{name}={port}" for name, port in ports.items()]
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
        config=Config(retries={"total_max_attempts": 1}),
    )

    def ready():
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="hands")
            return client.put_object(Bucket="hands", Key="ready", Body=b"yes")
        except (BotoCoreError, ClientError):
            return False

    with running(arguments, folder / "log", env=os.environ | environment, cwd=folder) as process:
        wait_until(ready, process, 60)
        yield environment


@contextmanager
def ray_head(cwd, cpus):
    """A Ray head with today's environment. Gives the variables that a client needs."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or the dashboard probes cloud metadata
        gcs, dashboard, agent = free_ports(3)
        client = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }
        arguments = ["ray", "start", "--head", "--block", "--node-ip-address=127.0.0.1", f"--port={gcs}"]
        arguments += [f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}", f"--num-cpus={cpus}"]
        arguments += ["--num-gpus=0", "--object-store-memory=1000000000", f"--temp-dir={home}", "--disable-usage-stats"]
        log = Path(home, "log")
        homes = {"HOME": home, "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))}
        with running(arguments, log, env=os.environ | client | homes | {"PYTHONUNBUFFERED": "1"}, cwd=cwd) as process:
            wait_until(lambda: "Ray runtime started" in log.read_text(), process, 120)
            yield client | {"RAY_ADDRESS": f"127.0.0.1:{gcs}"}
