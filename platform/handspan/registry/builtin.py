"""The models that come with the package."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

ACCURATE, FAST = NAMES = ("builtin", "builtin-fast")


@contextmanager
def files_of(name: str) -> Iterator[Path]:
    """An export's files, for the length of the block. The detector, which both models have, is stored only once."""
    stored = Path(import_module("handweights").__path__[0])
    if name == ACCURATE:
        yield stored / name
        return
    with tempfile.TemporaryDirectory() as temporary:
        for file in (*(stored / name).iterdir(), *(stored / ACCURATE).glob("finder.*")):
            shutil.copy(file, temporary)
        yield Path(temporary)
