"""A model in the form that replicas run: ONNX for a CPU, the model folder for a GPU. It travels as bytes."""

import hashlib
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from handcore import exported
from handcore.predictor import Predictor
from handdata.probe import require_sound
from handspan.env.settings import Settings
from handspan.export.folder import export
from handspan.registry.models import fetched, open_model, predictor_from

_KEPT = 3  # so that a rollback need not convert again


@dataclass(frozen=True)
class Bundle:
    name: str
    files: dict[str, bytes]

    def load(self, gpu: bool, threads: int) -> Predictor:
        with tempfile.TemporaryDirectory() as temporary:
            for name, data in self.files.items():
                Path(temporary, name).write_bytes(data)
            if gpu:
                predictor = predictor_from(Path(temporary), self.name, "cuda")
            else:
                predictor = replace(exported.load(temporary, threads), name=self.name)
        require_sound(predictor)  # which also warms it up
        return predictor


@dataclass(frozen=True)
class ModelCache:
    """The last few bundles, in a folder on one machine."""

    folder: Path
    gpu: bool

    def get(self, name: str) -> Bundle | None:
        place = self._place(name)
        if not place.is_dir():
            return None
        place.touch()
        return Bundle(name, {file.name: file.read_bytes() for file in place.iterdir() if file.is_file()})

    def prepare(self, model: str, settings: Settings) -> str:
        """Fetches, converts and checks `model`. Returns its fixed name."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with fetched(model, settings) as (name, source), tempfile.TemporaryDirectory(dir=self.folder) as temporary:
            draft = Path(temporary, "draft")
            if self.gpu or exported.has_graphs(source):
                require_sound(predictor_from(source, name, runtime="torch" if self.gpu else None))
                unused = () if self.gpu else ["*.safetensors"]
                shutil.copytree(source, draft, ignore=shutil.ignore_patterns(*unused))
            else:
                export(replace(open_model(str(source)), name=name), draft)
            draft.rename(self._place(name))
        for old in sorted(self.folder.glob("model-*"), key=lambda place: place.stat().st_mtime)[:-_KEPT]:
            shutil.rmtree(old)
        return name

    def _place(self, name: str) -> Path:
        return self.folder / f"model-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
