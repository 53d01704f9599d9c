"""Finding a version in a SQLite registry without MLflow, whose import takes several times as long as a prediction."""

import sqlite3
from contextlib import closing
from pathlib import Path

_VERSIONS = """
SELECT version, coalesce(storage_location, source) FROM model_versions
WHERE name = :model AND workspace = 'default' AND current_stage != 'Deleted_Internal' AND {}
ORDER BY version DESC LIMIT 1
"""
_OF_ALIAS = """version = (
SELECT version FROM registered_model_aliases WHERE name = :model AND alias = :alias AND workspace = 'default')"""


def version_in(database: Path, model: str, alias: str | None, number: str | None) -> tuple[int, str] | None:
    """Its number and the URI of its files. None leaves it to MLflow, which says what is wrong."""
    which = "1" if "latest" in (alias, number) else _OF_ALIAS if alias else "version = :number"
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            values = {"model": model, "alias": alias, "number": number}
            return connection.execute(_VERSIONS.format(which), values).fetchone()
    except sqlite3.Error:  # such as another release's tables
        return None
