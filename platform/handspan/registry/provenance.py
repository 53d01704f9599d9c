"""Who started a run, from which commit and as which Ray job. These are MLflow's tags, and never part of a lineage."""

import getpass
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from handcore.errors import InputError
from handspan.cluster import ray_internals
from handspan.env import release

_CONTEXT = "MLFLOW_RUN_CONTEXT"


def provenance() -> dict[str, str]:
    tags = {"handspan.version": release.__version__}
    with suppress(KeyError, OSError):  # a container's user may have no name
        tags["mlflow.user"] = getpass.getuser()
    if described := release.git_commit(Path()) or release.own_commit():
        commit, _, dirty = described.partition("-")
        tags |= {"mlflow.source.git.commit": commit, "mlflow.source.git.dirty": str(bool(dirty)).lower()}
    return tags | ray_job() | _given()


def ray_job() -> dict[str, str]:
    submitted = ray_internals.submitted_job("metadata")
    tags = {"ray.submission_id": submitted["job_submission_id"]} if "job_submission_id" in submitted else {}
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        tags["ray.job_id"] = ray.get_runtime_context().get_job_id()
    return tags


def _given() -> dict[str, str]:
    """MLflow's own way to add tags. A submitted job knows its user and its commit by no other."""
    try:
        return {key: str(value) for key, value in json.loads(os.environ.get(_CONTEXT) or "{}").items()}
    except (ValueError, AttributeError):
        raise InputError(f'{_CONTEXT} must be a JSON object, such as {{"mlflow.user": "ada"}}') from None
