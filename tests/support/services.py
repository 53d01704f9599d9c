"""Real servers for tests, on loopback, contacting nothing outside."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
import requests

from helpers import kill_tree, run, wait_until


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


class Server:
    """A program that can be killed and started again on the same ports and files. `ready()` says when it is up."""

    def __init__(self, arguments, folder, environment, ready, **options):
        self.log, self._ready = folder / "log", ready
        self._start = partial(running, arguments, self.log, env=os.environ | environment, **{"cwd": folder} | options)
        self._stack = ExitStack()

    def start(self):
        self.process = self._stack.enter_context(self._start())
        wait_until(self._ready, self.process, 240)

    def kill(self):
        self._stack.close()

    @contextmanager
    def up(self):
        try:
            self.start()
            yield self
        finally:
            self.kill()


def s3_server(folder):
    """SeaweedFS with the bucket `hands`, and the variables that reach it."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    weed = shutil.which("weed")
    if not weed:
        pytest.skip("SeaweedFS's `weed` is not on PATH; `make test` fetches it with micromamba, mamba or conda")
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

    return Server(arguments, folder, environment, ready), environment


def postgres_server(folder):
    """PostgreSQL, and its URI. `folder` must be reachable by the user `nobody` if this is root."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's initdb is not on PATH")
    tools, [port], options = Path(found).resolve().parent, free_ports(1), {}
    if os.geteuid() == 0:  # which PostgreSQL refuses
        options["user"] = "nobody"
        shutil.chown(folder, "nobody")
    run([tools / "initdb", "--username=mlflow", "--auth=trust", "--no-sync", "data"], cwd=folder, **options)
    arguments = [tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
    server = Server(arguments, folder, {}, lambda: "ready to accept" in server.log.read_text(), **options)
    return server, f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


def mlflow_server(folder, database):
    [port] = free_ports(1)
    arguments = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    arguments += ["--no-serve-artifacts", "--default-artifact-root=s3://hands/artifacts"]

    def ready():
        try:
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
        except requests.RequestException:
            return False

    environment = {"MLFLOW_BACKEND_STORE_URI": database, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return Server(arguments, folder, environment, ready), port


# The variable that keeps Ray on loopback also makes `ray start` refuse to join a head, even one on this machine.
_JOIN = """
import types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""


def ray_node(home, cwd, cpus, client, role, environment):
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or the dashboard probes cloud metadata
    arguments = ["ray"] if "--head" in role else [sys.executable, "-c", _JOIN]
    arguments += ["start", "--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats", *role]
    arguments += [f"--dashboard-agent-listen-port={free_ports(1)[0]}", "--min-worker-port=0", "--max-worker-port=0"]
    arguments += [f"--num-cpus={cpus}", "--num-gpus=0", "--object-store-memory=1000000000"]
    variables = client | environment | {"HOME": str(home), "PYTHONUNBUFFERED": "1"}
    server = Server(arguments, home, variables, lambda: "Ray runtime started" in server.log.read_text(), cwd=cwd)
    return server


@contextmanager
def ray_head(cwd, cpus, node_types=None):
    """A Ray head with today's environment. Gives the variables that a client needs.

    With `node_types` it starts and ends workers through Ray's fake provider, as `ray.cluster_utils.AutoscalingCluster`
    does. That class would stop every Ray on this machine, and reads a file that Ray's wheel lacks.
    """
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        gcs, dashboard, proxy = free_ports(3)
        client = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }
        role = ["--head", f"--port={gcs}", f"--dashboard-port={dashboard}", f"--temp-dir={home}"]
        role.append(f"--ray-client-server-port={proxy}")
        cache = {"HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))}
        if node_types:
            (config := Path(home, "autoscaling.yaml")).write_text(json.dumps(_autoscaling(node_types, cpus, gcs)))
            role.append(f"--autoscaling-config={config}")
            cache |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"}
            cache |= dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], _FAKE_HEAD)
        with ray_node(Path(home), cwd, cpus, client, role, cache).up():
            yield client | {"RAY_ADDRESS": f"127.0.0.1:{gcs}"}


_FAKE_HEAD = "f" * 51 + "0" * 5


def _autoscaling(node_types, cpus, port):
    """As an external provider, since the built-in name looks for that file too."""
    fake = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
    provider = {"type": "external", "module": fake, "gcs_address": f"127.0.0.1:{port}", "head_node_id": _FAKE_HEAD}
    provider |= dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True)
    head = {"ray.head.default": {"resources": {"CPU": cpus}, "max_workers": 0}}
    return {
        **{f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")},
        **{"head_start_ray_commands": [], "worker_start_ray_commands": [], "file_mounts": {}, "upscaling_speed": 9},
        "cluster_synced_files": [],
        "cluster_name": "fake",
        "provider": provider | {"launch_multiple": True},
        "max_workers": 4,
        "idle_timeout_minutes": 0.4,
        "head_node_type": "ray.head.default",
        "available_node_types": {name: {"node_config": {}, **kind} for name, kind in (head | node_types).items()},
    }
