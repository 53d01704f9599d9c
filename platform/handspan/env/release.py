"""Which Handspan this is, and where its code lies."""

import subprocess
from importlib import import_module
from pathlib import Path

__version__ = "0.5.0"
PACKAGES = ("handcore", "handdata", "handnets", "handspan")


def package_folders() -> list[Path]:
    return [Path(import_module(name).__path__[0]) for name in PACKAGES]


def git_commit(folder: Path) -> str | None:
    """That of the repository which holds `folder`, with "-dirty" if tracked files have changed."""
    describe = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(describe, text=True, stderr=subprocess.DEVNULL, timeout=5).strip()
    except (OSError, subprocess.SubprocessError):
        return None


def own_commit() -> str | None:
    """Handspan's, if it runs from a checkout. An installed one may lie inside another project's."""
    root = Path(__file__).parents[3]
    return git_commit(root) if (root / ".git").exists() else None
