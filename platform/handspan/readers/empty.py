"""A folder of photos with no hand. Networks learn from them what is not one, and renders use them as backgrounds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handcore.errors import InputError
from handdata.items import Item, Origin, Skip
from handdata.sample import NO_HAND, Sample
from handspan.media.photos import SUFFIXES
from handspan.readers.moments import moment_of

ORIGIN = Origin("empty", "not stated")


def read(source: Path) -> Iterator[Item | Skip]:
    files = sorted(path for path in source.rglob("[!.]*") if path.is_file())
    if not files:
        raise InputError(f"{source} is not a folder with photos")
    for path in files:
        name = path.relative_to(source).as_posix()
        if path.suffix.lower() in SUFFIXES:
            whole = np.array([0.0, 0.0, 1.0, 1.0])
            sample = Sample(source=name, group=f"empty/{source.name}/{name}", box_px=whole, box_from=NO_HAND)
            yield Item(sample, str(path), normalised=True, moment=moment_of(sample.group))
        else:
            yield Skip("not a picture", name)
