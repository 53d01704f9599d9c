"""Where things are: storage, MLflow and Ray, resolved once from the environment to absolute URIs."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from handcore.errors import InputError
from handspan.env.console import say
from handspan.env.location import Location

SQLITE = "sqlite:///"
POSTGRES = "postgresql+psycopg2://"
DEFAULT_EXPERIMENT = "handspan"
_HOSTED = {"databricks": "Databricks", "arn:aws": "SageMaker", "azureml:": "Azure Machine Learning"}
_USABLE = "Give sqlite:///PATH, postgresql://USER@HOST/DATABASE or a server's http:// address, or unset it."


@dataclass(frozen=True)
class RaySettings:
    """All that work needs if it has no use for storage or MLflow."""

    ray_address: str | None
    device: str = "auto"  # for predictions that go through Ray; see `cluster.uses_gpus`

    @classmethod
    def from_environment(cls) -> "RaySettings":
        address = os.environ.get("RAY_ADDRESS", "").strip()
        return cls(None if address in ("", "local") else address)


@dataclass(frozen=True)
class Settings:
    storage: Location
    tracking_uri: str
    ray_address: str | None  # None: a private Ray on this machine
    use_ray: bool = True  # if not, all work stays on this machine
    use_mlflow: bool = True  # if not, a run's curves and model are files
    experiment: str = DEFAULT_EXPERIMENT
    device: str = "auto"  # as in `RaySettings`

    @classmethod
    def from_environment(cls) -> "Settings":
        storage = _storage(os.environ.get("HANDSPAN_STORAGE", "").strip())
        tracking_uri = _tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", "").strip(), storage)
        experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME", "").strip() or DEFAULT_EXPERIMENT
        return cls(storage, tracking_uri, RaySettings.from_environment().ray_address, experiment=experiment)

    @classmethod
    def announced(cls, *, use_ray: bool = True, use_mlflow: bool = True) -> "Settings":
        """The environment's settings, printed, with the storage known to be reachable."""
        settings = replace(cls.from_environment(), use_ray=use_ray, use_mlflow=use_mlflow)
        say(f"storage  {settings.storage}")
        if use_mlflow:
            say(f"mlflow   {redacted(settings.tracking_uri)}")
        if use_ray:
            say(f"ray      {redacted(settings.ray_address or 'private, on this machine')}")
        settings.storage.check()
        return settings

    @property
    def tracking_file(self) -> Path | None:
        return Path(self.tracking_uri.removeprefix(SQLITE)) if self.tracking_uri.startswith(SQLITE) else None

    @property
    def has_own_registry(self) -> bool:
        """Whether MLflow's database is the default one, which belongs to this storage."""
        return self.tracking_uri == _tracking_uri("", self.storage)


def redacted(uri: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "***@", uri).split("?")[0]


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "handspan"


def _is_temporary(path: Path) -> bool:
    """Whether `path` is in the uploaded working folder of a Ray job, which Ray deletes."""
    return "working_dir_files" in path.parts and "runtime_resources" in path.parts


def _lasting(text: str, variable: str) -> Path:
    path = Path(text).expanduser().resolve()
    if _is_temporary(path):
        raise InputError(
            f"{variable} names '{text}' inside this job's temporary folder, where results would be lost. "
            "Give an absolute path or a URI."
        )
    return path


def _storage(text: str) -> Location:
    if not text:
        folder = state_folder() if _is_temporary(Path.cwd().resolve()) else Path.cwd()
        return Location(str(folder.resolve() / "handspan-store"))
    scheme, separator, rest = text.partition("://")
    if separator and scheme.lower() == "s3" and rest.strip("/") and "@" not in rest.split("/")[0]:
        return Location("s3://" + "/".join(part for part in rest.split("/") if part))
    if separator and scheme.lower() != "file":
        raise InputError(f"HANDSPAN_STORAGE={redacted(text)} must be a folder or s3://bucket/prefix")
    return Location(str(_lasting(rest if separator else text, "HANDSPAN_STORAGE")))


def _tracking_uri(text: str, storage: Location) -> str:
    if text.startswith(SQLITE):
        return f"{SQLITE}{_lasting(text.removeprefix(SQLITE), 'MLFLOW_TRACKING_URI')}"
    if host := next((name for start, name in _HOSTED.items() if text.lower().startswith(start)), None):
        raise InputError(f"MLFLOW_TRACKING_URI={redacted(text)} is MLflow on {host}, which is not supported. {_USABLE}")
    if text.startswith("file:") or (text and "://" not in text):
        raise InputError(f"MLFLOW_TRACKING_URI={text} is a folder, which has no model registry. {_USABLE}")
    if text:  # SQLAlchemy's default driver is not the one that the `postgres` extra installs
        return re.sub(r"^postgres(ql)?://", POSTGRES, text)
    if not storage.remote:
        return f"{SQLITE}{storage.path}/mlflow/mlflow.db"
    return f"{SQLITE}{state_folder()}/mlflow-{hashlib.sha256(storage.uri.encode()).hexdigest()[:12]}.db"
