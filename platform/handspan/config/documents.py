"""YAML documents, built in or the user's, and KEY=VALUE overrides of them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from handcore.errors import InputError, choices

Document = dict[str, Any]
MAX_BYTES, MAX_VALUES, MAX_DEPTH = 200_000, 10_000, 32
_TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep"
_WHOLE_VALUES = {("data", "train"), ("data", "val"), ("data", "watch")}  # replaced, never merged


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text for the typed config to convert: YAML would make 007 a number and `no` false."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._measures: dict[int, tuple[int, int]] = {}  # of each whole node: its values, and its levels

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts an alias as all that it stands for, which is what every later walk of the document meets."""
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        _require(self._depth <= MAX_DEPTH, _TOO_DEEP)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            _require(id(node) in self._measures, "has an alias inside its own anchor")
        else:
            inner = node.value if isinstance(node, yaml.SequenceNode) else []
            inner = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else inner
            levels = max((self._measures[id(part)][1] for part in inner), default=0)
            self._measures[id(node)] = (self._values - before + 1, levels + 1)
        values, levels = self._measures[id(node)]
        self._values = before + values
        _require(self._depth + levels <= MAX_DEPTH, _TOO_DEEP)
        _require(self._values <= MAX_VALUES, f"has over {MAX_VALUES} keys and values, counting what aliases repeat")
        return node

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.MarkedYAMLError(problem=f"'{repeated[0]}' is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise InputError(fault)


def read_yaml(path: Path) -> Any:
    with path.open("rb") as file:
        return parse_yaml(file.read(MAX_BYTES + 1), str(path))


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        _require(len(text) <= MAX_BYTES, f"is larger than the limit of {MAX_BYTES // 1000} kB")
        return yaml.load(text, _Loader)
    except InputError as error:
        raise InputError(f"{where} {error}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def built_in(kind: str) -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in (files(__package__) / f"{kind}s").iterdir())


def built_in_path(name: str, kind: str) -> Path:
    return Path(str(files(__package__) / f"{kind}s" / f"{name}.yaml"))


def about(path: Path) -> str:
    """The first sentence of the comment that a document begins with."""
    comment = takewhile(lambda line: line.startswith("#"), path.read_text(encoding="utf-8").splitlines())
    return re.split(r"(?<=[.?]) ", " ".join(line.lstrip("# ") for line in comment))[0]


def read_document(name: str, kind: str, beside: Path = Path()) -> tuple[Document, Path]:
    """The built-in recipe or campaign of that name, or the YAML file at that path, and its path."""
    if name in built_in(kind):
        path = built_in_path(name, kind)
    elif not (path := beside / Path(name).expanduser()).is_file():
        raise InputError(f"'{name}' is neither a YAML file nor a built-in {kind}. {choices(name, built_in(kind))}")
    document = read_yaml(path) or {}
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return document, path.resolve()


def name_from(path: Path) -> str:
    """A document's file name, made fit to name a run or a model."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", path.stem).strip("._-")[:100] or "handspan"


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for argument in arguments:
        key, equals, text = (part.strip() for part in argument.partition("="))
        if not equals or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", key):
            raise InputError(f"'{argument}' is not KEY=VALUE, such as train.steps=100")
        overrides[key] = parse_yaml(text, key) if text[:1] in "[{'\"" or text == "null" else text
    return overrides


def merged(base: Document, over: Document, path: tuple[str, ...] = ()) -> Document:
    """`over` laid on `base`. A dotted key stands for nested ones."""
    _require(len(path) <= MAX_DEPTH, f"the key {'.'.join(path[:3])}... {_TOO_DEEP}")
    result = dict(base)
    for dotted, value in over.items():
        key, _, rest = str(dotted).partition(".")
        value, here = {rest: value} if rest else value, (*path, key)
        if isinstance(value, dict) and here[-2:] not in _WHOLE_VALUES:
            value = merged(result[key] if isinstance(result.get(key), dict) else {}, value, here)
        result[key] = value
    return result


def flattened(document: Mapping[str, Any], prefix: str = "") -> Document:
    """The same under dotted keys."""
    flat: Document = {}
    for key, value in document.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
