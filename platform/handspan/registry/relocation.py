"""Keeping a store's registry true after the store is moved, renamed or copied.

MLflow records absolute URIs, and has no call that changes them. A run's files lie in mlflow/artifacts/RUN_ID under
storage, and run ids are unique, so a store recognises its own runs wherever MLflow believes them to be.
"""

import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from handspan.env.location import Location
from handspan.env.settings import Settings, state_folder

_ARTIFACTS = "mlflow/artifacts"
COPIES = "mlflow/registry"
_URI_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_BUSY_TIMEOUT_S = 20  # MLflow's own


def artifacts_uri(storage: Location) -> str:
    """Where this store keeps MLflow's files, as MLflow writes it."""
    folder = storage / _ARTIFACTS
    return folder.uri if folder.remote else Path(folder.path).as_uri()


def own_copy(source: str, storage: Location) -> str:
    """This store's copy of the version that MLflow has at `source`; without one, `source` itself.

    It serves where the database cannot be corrected: on a server, or on a read-only disk.
    """
    match = re.fullmatch(rf".*/{_ARTIFACTS}/([0-9a-f]{{32}}/artifacts/.+)", source)
    if not match or source.startswith(f"{artifacts_uri(storage)}/"):
        return source
    is_here = (storage / _ARTIFACTS / match[1]).read("MLmodel", 1) is not None
    return f"{artifacts_uri(storage)}/{match[1]}" if is_here else source


def relocate(settings: Settings) -> None:
    """Points a SQLite registry at the place where the store is now."""
    database, storage = settings.tracking_file, settings.storage
    if database is None:
        return
    try:
        if settings.has_own_registry and (not database.exists() or _earlier_places(database, storage)):
            take_fullest_database(database, storage)
        for old in _earlier_places(database, storage):
            # A database outside the store may serve the original too, and stays with it while that exists.
            if settings.has_own_registry or _is_gone(old):
                _replace_prefix(database, old, artifacts_uri(storage))
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise


def _opened(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, _BUSY_TIMEOUT_S))


def _runs(database: Path, except_at: str = "") -> list[tuple[str, str]]:
    """The id and the experiment's place of each run that a store made."""
    if not database.exists():
        return []
    query = """
        SELECT run_uuid, artifact_location FROM runs JOIN experiments USING (experiment_id)
        WHERE artifact_location LIKE ? AND artifact_location != ?
    """
    with _opened(database) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
            return []  # another process is still creating the database
        return connection.execute(query, (f"%/{_ARTIFACTS}", except_at)).fetchall()


def _earlier_places(database: Path, storage: Location) -> set[str]:
    """Where the database has runs whose files are here. Runs of another store that shares it are left alone."""
    elsewhere = _runs(database, except_at=artifacts_uri(storage))
    here = set((storage / _ARTIFACTS).names()) if elsewhere else set()
    return {place for run_id, place in elsewhere if run_id in here}


def _is_gone(uri: str) -> bool:
    parts = urlsplit(uri)
    return parts.scheme == "file" and not Path(url2pathname(parts.path)).exists()


def _replace_prefix(database: Path, old: str, new: str) -> None:
    with _opened(database) as connection, connection:  # the second makes it one transaction
        for table, column in _URI_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": old, "new": new},
            )


def take_fullest_database(database: Path, storage: Location) -> None:
    """Copies to `database` one that knows more of the store's runs, since a move to or from S3 leaves it behind.

    A store on S3 has its database in the state folder, under a name made from its URI, and holds the copies that
    `backup` makes. One that was copied there from a folder also holds that folder's database, as it was then.
    """
    here = set((storage / _ARTIFACTS).names())
    if not here:
        return
    with tempfile.TemporaryDirectory() as temporary:
        # Of those that know as many, the first is taken.
        candidates = [database, *sorted(state_folder().glob("mlflow-*.db"), key=lambda path: -path.stat().st_mtime)]
        copies = sorted((storage / COPIES).entries(), key=lambda entry: -entry.mtime_ns)
        names = [f"{COPIES}/{entry.base_name}" for entry in copies] + ["mlflow/mlflow.db"] * storage.remote
        for number, name in enumerate(names):
            if stored := storage.read(name):
                candidates.append(Path(temporary, f"{number}.db"))
                candidates[-1].write_bytes(stored)
        fullest = max(candidates, key=lambda candidate: sum(run_id in here for run_id, _ in _runs(candidate)))
        if fullest != database:
            database.parent.mkdir(parents=True, exist_ok=True)
            copy_database(fullest, database)


def copy_database(source: Path, target: Path) -> None:
    """As it is between two transactions."""
    with _opened(source) as original, _opened(target) as copy:
        original.backup(copy)
