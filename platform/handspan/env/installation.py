"""What to tell someone who has the light install and asks for more than prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from handcore.errors import InputError

_HOW = "To install the whole platform, run `pip uninstall handspan-lite`, then `pip install .` in a clone of Handspan."
_LEFT_OUT = {"boto3", "botocore", "mlflow", "onnx", "pyarrow", "ray", "safetensors", "timm", "torch"}


def require_platform(command: str) -> None:
    if not find_spec("pyarrow"):  # every other command reads or writes storage
        raise InputError(f"this light install only predicts, so it cannot run `handspan {command}`. {_HOW}")


@contextmanager
def explaining_missing_libraries() -> Iterator[None]:
    """For a registered model, one with no ONNX graphs, a GPU, or S3."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _LEFT_OUT:
            raise
        raise InputError(f"this needs {error.name}, which is not installed. {_HOW}") from error
