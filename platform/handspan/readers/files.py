"""Finding a dataset within a folder, and opening label files with errors that name them."""

import io
import json
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from handcore.errors import InputError
from handdata.items import Skip
from handspan.env.names import natural_key

T = TypeVar("T")
SEARCH_DEPTH = 3
_MAX_FOLDERS = 2000
_MALFORMED = (OSError, ValueError, TypeError, IndexError, AttributeError, EOFError, OverflowError, pickle.PickleError)


def visible(folder: Path, pattern: str = "*") -> list[Path]:
    """Matches in natural order (2 before 10), without what archivers and file managers leave behind."""
    paths = [p for p in folder.glob(pattern) if not p.name.startswith(".") and "__MACOSX" not in p.parts]
    return sorted(paths, key=natural_key)


def walk(top: Path, *, deep: bool = True) -> list[Path]:
    """The files in `top` and below it, chosen and ordered as by `visible`. Links to folders are followed, once."""
    files: list[Path] = []
    seen = set()
    for folder, inner, names in os.walk(top if os.path.isdir(top) else "", followlinks=True):  # noqa: PTH112
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if deep and not name.startswith(".") and name != "__MACOSX")
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(files, key=natural_key)


def find_root(source: Path, expected: str, *markers: str) -> Path:
    """The one folder, at or a little below `source`, in which one of the glob patterns matches."""
    level = [source]
    for _ in range(SEARCH_DEPTH + 1):
        found = [folder for folder in level if any(next(folder.glob(marker), None) for marker in markers)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{source} holds several datasets ({', '.join(map(str, found))}); name one of them")
        level = [child for folder in level for child in visible(folder, "*/")][:_MAX_FOLDERS]
    raise InputError(f"{source} does not hold {expected}. Give the unpacked download's folder, or check FORMAT.")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turns whatever goes wrong with a label file into a message that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} is missing") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing") from error
    except RecursionError as error:
        raise InputError(f"{path}: its lists or objects are nested too deeply") from error
    except _MALFORMED as error:
        raise InputError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from error


def or_skip(where: str, parse: Callable[..., list[T]], *arguments: Any) -> Sequence[T | Skip]:
    """What one line or annotation gives. A bad one is counted and named, and the rest are still read."""
    try:
        with reading(where):
            return parse(*arguments)
    except InputError as error:
        return [Skip("bad label", str(error))]


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_pickle(path: Path) -> Any:
    """A Python 2 or 3 pickle of NumPy arrays and plain values. Anything else in it is refused, not run."""
    with reading(path):
        return _NumpyUnpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()


def read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat, matlab

    with reading(path), path.open("rb") as file:
        try:
            return dict(loadmat(file, simplify_cells=True))
        except (matlab.MatReadError, NotImplementedError) as error:
            raise InputError(f"not a MATLAB file of version 7.2 or older ({error})") from error


def shaped(values: Any, what: str, *shape: int) -> np.ndarray:
    array = np.array(values, dtype=float)
    if array.shape != shape and array.squeeze().shape != shape:
        raise InputError(f"{what} has shape {array.shape}, not {shape}")
    return array.reshape(shape)


class _NumpyUnpickler(pickle.Unpickler):
    _ALLOWED = frozenset(
        {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.multiarray", "scalar"),
            ("numpy._core.numeric", "_frombuffer"),
            ("_codecs", "encode"),
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only NumPy arrays are loaded")
        return super().find_class(module, name)
