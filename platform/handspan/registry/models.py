"""Registering a model folder, and opening a model by any of its names."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from handcore import cards, exported
from handcore.errors import InputError
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handspan.env import release
from handspan.env.settings import Settings, redacted
from handspan.registry import builtin
from handspan.registry.client import client_for, mlflow_uri
from handspan.registry.lookup import version_in
from handspan.registry.relocation import own_copy, relocate
from handspan.registry.terms import warn_of_terms

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from handnets.packaging.folder import Parts

_FORMS = "builtin, builtin-fast, models:/NAME@ALIAS, models:/NAME/VERSION or a model folder"


@dataclass(frozen=True)
class Loaded:
    name: str  # a built-in model's, models:/NAME/VERSION, or the folder's absolute path
    parts: "Parts"


def register(client: "MlflowClient", run_id: str, folder: Path, name: str) -> str:
    """Makes `folder` a version of `name`, once per run, and returns its URI."""
    import mlflow

    for earlier in client.search_model_versions(f"run_id = '{run_id}'"):
        if earlier.name == name:
            return f"models:/{name}/{earlier.version}"
    # MLflow overrides warning filters to ask for type hints, which it would then enforce as a schema.
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(record=True):
        copy, wrapped = Path(temporary, "model"), Path(temporary, "wrapped")
        shutil.copytree(folder, copy)  # MLflow keeps the folder's own name
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        mlflow.pyfunc.save_model(
            str(wrapped),
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(copy)},
            # Handspan is installed from its repository; on a package index the name may be a stranger's.
            pip_requirements=[f"mlflow=={mlflow.__version__}"],
            metadata={"handspan_version": release.__version__},
        )
        client.log_artifacts(run_id, str(wrapped), "model")
    try:
        client.create_registered_model(name)
    except mlflow.MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    with cards.opened(folder) as card:
        lineage = cards.lineage_of(card["parts"])
    warn_of_terms(name, lineage)
    tags = {"licences": "; ".join(lineage.licences)}
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    return f"models:/{name}/{client.create_model_version(name, source, run_id, tags).version}"


def open_model(name: str, settings: Settings | None = None) -> Loaded:
    """The torch networks themselves, to train or export."""
    with fetched(name, settings) as (fixed, folder):
        from handnets.packaging.folder import load_model

        return Loaded(fixed, load_model(folder))


def lineage_named(name: str, settings: Settings) -> Lineage:
    with fetched(name, settings) as (_, folder), cards.opened(folder) as card:
        return cards.lineage_of(card["parts"])


def predictor_from(
    folder: Path, name: str, device: str = "cpu", threads: int | None = None, runtime: str | None = None
) -> Predictor:
    """On ONNX Runtime if the device is the CPU and the folder has graphs, unless `runtime` says torch."""
    if runtime not in (None, "torch"):
        raise InputError(f"runtime must be 'torch' or None, not {runtime!r:.80}")
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r:.80}")
    if device == "cpu" and not runtime and exported.has_graphs(folder):
        return replace(exported.load(folder, threads or 0), name=name)
    import torch

    from handnets.packaging.folder import load_model, predictor_of

    if threads:
        torch.set_num_threads(threads)  # torch has one count for the process
    parts = load_model(folder)
    for part in parts.values():
        part.network.to(device)
    return predictor_of(parts, name)


def is_folder(name: str) -> bool:
    """Whether a MODEL is a path. A folder that is called `builtin` is given as `./builtin`."""
    return not (name in builtin.NAMES or name.startswith("models:"))


@contextmanager
def fetched(name: str, settings: Settings | None = None) -> Iterator[tuple[str, Path]]:
    """The fixed name of what `name` means now, and its files on this machine for the length of the block."""
    if name in builtin.NAMES:
        with builtin.files_of(name) as folder:
            yield name, folder
        return
    if is_folder(name):
        folder = Path(name).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(f"there is no model '{name}': give {_FORMS}")
        # A version downloaded with MLflow's own tools has the model folder inside it.
        yield str(folder), folder / "artifacts/model" if (folder / "MLmodel").exists() else folder
        return
    settings = settings or Settings.from_environment()
    uri, source = resolve(name, settings)
    with tempfile.TemporaryDirectory() as temporary:
        folder = _files_of(uri, f"{source}/artifacts/model", temporary, settings)
        try:
            yield uri, folder
        except InputError as error:
            raise InputError(str(error).replace(str(folder), uri)) from error


def _files_of(uri: str, source: str, temporary: str, settings: Settings) -> Path:
    """Where they lie, if that is on this machine; or else downloaded."""
    parts = urlsplit(source)
    if parts.scheme == "file" and (folder := Path(url2pathname(parts.path))).is_dir():
        return folder
    from mlflow.artifacts import download_artifacts

    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    try:
        return Path(download_artifacts(source, dst_path=temporary, tracking_uri=mlflow_uri(settings)))
    except Exception as error:
        raise InputError(f"the files of {uri} cannot be fetched from {redacted(source)}: {error}") from error


def resolve(name: str, settings: Settings) -> tuple[str, str]:
    """The fixed URI of the version that `name` means now, and where its files are."""
    match = re.fullmatch(r"models:/([^/@']+)(?:@([^/@]+)|/([0-9]+|latest))", name)
    if not match:
        raise InputError(f"'{name}' does not name a model: give {_FORMS}")
    where = f"{redacted(settings.tracking_uri)}. Check the name, HANDSPAN_STORAGE and MLFLOW_TRACKING_URI."
    relocate(settings)  # which may bring the database from where the store was
    if settings.tracking_file and not settings.tracking_file.exists():
        raise InputError(f"there is no model {name}: nothing is registered in {where}")
    model, alias, number = match.groups()
    if settings.tracking_file and (found := version_in(settings.tracking_file, model, alias, number)):
        return f"models:/{model}/{found[0]}", own_copy(found[1], settings.storage)
    client = client_for(settings)
    from mlflow import MlflowException

    try:
        if "latest" in (alias, number):
            [version] = client.search_model_versions(f"name = '{model}'", 1, ["version_number DESC"])
        else:
            version = (
                client.get_model_version_by_alias(model, alias) if alias else client.get_model_version(model, number)
            )
    except (MlflowException, ValueError) as error:
        cause = f" ({error.message})" if isinstance(error, MlflowException) else ""
        raise InputError(f"there is no model {name}{cause} in {where}") from None
    source = client.get_model_version_download_uri(model, version.version)
    return f"models:/{model}/{version.version}", own_copy(source, settings.storage)
