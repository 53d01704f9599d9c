"""`handspan doctor`: what each node can reach and run, and how to mend what it cannot."""

import os
import platform
import secrets
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from handcore.errors import InputError
from handspan import cluster
from handspan.cluster.sizes import NODE_TYPES_VARIABLE
from handspan.env.console import say
from handspan.env.location import Location
from handspan.env.settings import Settings, redacted
from handspan.registry.client import client_for

_LIBRARIES = ("ray", "torch", "timm", "numpy", "cv2", "pyarrow", "mlflow", "onnxruntime")
_PATIENCE_S, _NEW_NODE_S = 180, 1200


@dataclass(frozen=True)
class Diagnosis:
    node: str
    check: str
    ok: bool
    detail: str  # what was found; for a failure, also the mend


@dataclass(frozen=True)
class _Visit:
    """What the driver knows, for a node to compare itself with."""

    settings: Settings
    probe: Location | None  # holds a file that the driver wrote
    versions: dict[str, str]
    node: str = "this machine"
    is_driver: bool = True
    gpus: float | None = None  # as Ray counts them

    def findings(self) -> list[Diagnosis]:
        checks = {"storage": self._storage, "mlflow": self._mlflow, "gpus": self._gpus, "versions": self._versions}
        return [_diagnosis(self.node, name, check) for name, check in checks.items()]

    def _storage(self) -> str:
        storage = self.settings.storage
        storage.check()
        mine = storage / f".probe-{secrets.token_hex(4)}"
        if self.probe and self.probe.read("probe") is None:
            raise InputError(
                f"{storage} is not the driver's. Use s3://bucket/prefix, or a folder that every node mounts."
            )
        try:
            mine.write("probe", b"")
            mine.delete()
        except OSError as error:
            raise InputError(
                f"{storage} cannot be written ({error}). Give this node write and delete rights."
            ) from None
        return f"reads and writes {storage}"

    def _mlflow(self) -> str:
        uri = redacted(self.settings.tracking_uri)
        file = self.settings.tracking_file
        if file and not self.is_driver:
            raise InputError(f"{uri} is a file on the driver's node. Set MLFLOW_TRACKING_URI to an MLflow server.")
        if file and not file.exists():
            return f"{uri} will be made by the first run"
        os.environ |= {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
        try:
            client_for(self.settings).search_registered_models(max_results=1)
        except InputError:
            raise
        except Exception as error:  # a database's error may quote its URI
            raise InputError(
                f"{uri} does not answer as a registry ({getattr(error, 'error_code', type(error).__name__)}). Check "
                "MLFLOW_TRACKING_URI, its credentials, and the server's --allowed-hosts and --backend-store-uri."
            ) from None
        return f"the registry at {uri} answers"

    def _gpus(self) -> str:
        import torch

        usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if not usable and (self.gpus or _driver_lists_gpus()):
            needs = f"a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "a CUDA build of torch"
            raise InputError(
                f"this node has or should have GPUs, and torch can use none. Install {needs} and give a "
                "container the GPUs; or start Ray with --num-gpus 0."
            )
        if usable and self.gpus == 0:
            raise InputError(f"torch can use {usable} GPUs, and Ray offers none. Start Ray with --num-gpus {usable}.")
        for number in range(usable):
            try:  # torch lists GPUs that its build has no kernels for
                ones = torch.ones(1, 3, 8, 8, device=f"cuda:{number}")
                torch.conv2d(ones, ones).item()
            except RuntimeError as error:
                raise InputError(
                    f"the {torch.cuda.get_device_name(number)} cannot run a convolution ({str(error).splitlines()[0]})"
                    f". This torch is built for {', '.join(torch.cuda.get_arch_list())}: install a build for this GPU."
                ) from None
        return ", ".join(torch.cuda.get_device_name(number) for number in range(usable)) or "none; CPU only"

    def _versions(self) -> str:
        mine = _versions()
        if broken := [name for name, version in mine.items() if version == "missing"]:
            raise InputError(f"{', '.join(broken)} cannot be imported. Install Handspan with its constraints.txt.")
        if other := [
            f"{name} {mine[name]}, not {wanted}" for name, wanted in self.versions.items() if mine[name] != wanted
        ]:
            raise InputError(f"unlike the driver's: {'; '.join(other)}. Use one image, or constraints.txt, everywhere.")
        return ", ".join(f"{name} {version}" for name, version in mine.items())


def examine(settings: Settings, gpu: bool = False) -> list[Diagnosis]:
    """Every node of the cluster, or this machine if there is none. With `gpu`, one of them must have a GPU."""
    visit = _Visit(settings, None, _versions())
    if not settings.ray_address:
        return replace(visit, gpus=1 if gpu else None).findings()
    with ExitStack() as stack:
        try:
            stack.enter_context(cluster.connected(settings))
        except InputError as error:
            return [*visit.findings(), Diagnosis(visit.node, "ray", False, str(error))]
        size = [_diagnosis("the cluster", "size", partial(_size, stack if gpu else None))]
        probe = settings.storage / f".probe-{secrets.token_hex(4)}"
        try:
            settings.storage.check()
            probe.write("probe", b"")
        except (InputError, OSError):  # each node will say why
            return size + _on_every_node(visit)
        stack.callback(probe.delete)
        return size + _on_every_node(_Visit(settings, probe, visit.versions))


def _size(holding_gpu: ExitStack | None) -> str:
    """With `holding_gpu`, a cluster with no GPU node first starts one, and keeps it until the stack ends."""
    import ray

    room = cluster.capacity()
    if holding_gpu and not room.today().slots(gpus=1):
        if not room.slots(gpus=1):
            raise InputError(f"it has no GPU to start. If it can grow, as on KubeRay, set {NODE_TYPES_VARIABLE}.")
        say(cluster.waiting_for(0, 1))
        group = ray.util.placement_group([{"GPU": 1}])
        holding_gpu.callback(ray.util.remove_placement_group, group)
        if not group.wait(_NEW_NODE_S):
            raise InputError(f"no GPU node came in {_NEW_NODE_S // 60} minutes. See `ray status`, and check the quota.")
    now, most = (f"{one.slots(cpus=1)} CPUs and {one.slots(gpus=1)} GPUs" for one in (room.today(), room))
    return f"{now}, and may grow to {most}" if room.rentable else f"{now}; no autoscaler's config was found"


def _on_every_node(visit: _Visit) -> list[Diagnosis]:
    import ray

    here = ray.get_runtime_context().get_node_id()
    pending = {}
    for node in sorted((node for node in ray.nodes() if node["Alive"]), key=lambda node: node["NodeID"] != here):
        name = f"{node['NodeManagerAddress']} ({node['NodeID'][-6:]})"
        gpus = node["Resources"].get("GPU", 0)
        theirs = _Visit(visit.settings, visit.probe, visit.versions, name, node["NodeID"] == here, gpus)
        look = ray.remote(num_cpus=0, max_calls=1, max_retries=0, label_selector=cluster.on_node(node["NodeID"]))
        pending[name] = look(_Visit.findings).remote(theirs)
    ray.wait(list(pending.values()), num_returns=len(pending), timeout=_PATIENCE_S)
    findings: list[Diagnosis] = []
    for name, result in pending.items():
        try:
            findings += ray.get(result, timeout=0)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            mend = "Check that the node has Handspan's libraries, and can reach the head."
            findings.append(Diagnosis(name, "ray", False, f"it ran no check: {cause} {mend}"))
    return findings


def _diagnosis(node: str, name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(node, name, True, check())
    except (InputError, ImportError, OSError) as error:
        return Diagnosis(node, name, False, str(error))


def _versions() -> dict[str, str]:
    versions = {"python": ".".join(platform.python_version_tuple()[:2])}
    for name in _LIBRARIES:
        try:
            versions[name] = str(import_module(name).__version__).partition("+")[0]  # a CPU head may have +cpu
        except (ImportError, OSError):
            versions[name] = "missing"
    return versions


def _driver_lists_gpus() -> bool:
    tool = shutil.which("nvidia-smi")
    return bool(tool and "GPU 0" in subprocess.run([tool, "-L"], capture_output=True, text=True, check=False).stdout)
