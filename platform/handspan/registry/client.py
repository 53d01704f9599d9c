"""An MLflow client for the resolved settings. MLflow's global state is left alone."""

import logging
import os
import socket
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from handcore.errors import InputError
from handspan.env.settings import POSTGRES, Settings, redacted
from handspan.registry.relocation import relocate

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PORTS = {"http": 80, "https": 443, POSTGRES.removesuffix("://"): 5432}


def check_reachable(settings: Settings) -> None:
    """Refuses a dead server at once; MLflow itself would retry for minutes."""
    parts = urlsplit(settings.tracking_uri)
    if settings.tracking_uri.startswith(POSTGRES):
        if not find_spec("psycopg2"):
            raise InputError("MLFLOW_TRACKING_URI is PostgreSQL: run `pip install '.[postgres]'` in Handspan's clone")
        if not parts.hostname or parts.query or "PGPORT" in os.environ:  # the driver may find it elsewhere
            return
    if parts.scheme in _PORTS and parts.scheme not in getproxies():
        try:
            socket.create_connection((parts.hostname, parts.port or _PORTS[parts.scheme]), timeout=4).close()
        except (OSError, ValueError) as error:
            raise InputError(
                f"MLFLOW_TRACKING_URI={redacted(settings.tracking_uri)} is unreachable: {error}. "
                "Start the server, or unset the variable to use a local database."
            ) from None


def client_for(settings: Settings) -> "MlflowClient":
    check_reachable(settings)
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    if settings.tracking_file:
        settings.tracking_file.parent.mkdir(parents=True, exist_ok=True)
    relocate(settings)
    uri = mlflow_uri(settings)
    return MlflowClient(uri, uri)


def mlflow_uri(settings: Settings) -> str:
    """The URI to give MLflow. It prints a server's in links and errors, so credentials move to its variables."""
    parts = urlsplit(settings.tracking_uri)
    if parts.scheme not in ("http", "https") or parts.username is None:
        return settings.tracking_uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username)
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password or "")
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
