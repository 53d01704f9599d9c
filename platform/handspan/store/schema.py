"""The Parquet schema, and rows to and from it.

A new column is a field of `Sample` that defaults to None, and a line in `_PLAIN` or `_OPTIONAL_ARRAYS`. Files written
before it read as unknown.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from handcore.camera import Camera
from handcore.skeleton import JOINTS
from handdata.sample import Row, Sample

_PLAIN = {
    "source": pa.string(),
    "split": pa.string(),
    "subject": pa.string(),
    "group": pa.string(),
    "track": pa.string(),
    "frame": pa.int64(),
    "frame_step": pa.int32(),
    "fps": pa.float32(),
    "position": pa.int64(),
    "side": pa.string(),
    "box_from": pa.string(),
    "wrist_from": pa.string(),
    "capture": pa.string(),
    "camera_name": pa.string(),
    "time_s": pa.float64(),
    "labeller": pa.string(),
}
_OPTIONAL_ARRAYS = {"world_to_camera": (3, 4), "confidence": (JOINTS,)}
# Flat float32 lists, NaN where unknown.
_SHAPES = {
    "joints_px": (JOINTS, 2),
    "joints_mm": (JOINTS, 3),
    "box_px": (4,),
    "intrinsics": (4,),
    "distortion": (5,),
    "more_distortion": (9,),  # the rest of OpenCV's 14 terms
    "to_region": (2, 3),
    **_OPTIONAL_ARRAYS,
}
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        **_PLAIN,
        **{name: pa.list_(pa.float32(), int(np.prod(shape))) for name, shape in _SHAPES.items()},
        "fisheye": pa.bool_(),  # if so, `distortion` begins with that model's k1 to k4
        "width": pa.int32(),
        "height": pa.int32(),
        "columns": pa.string(),  # a JSON object
        "picture_crc": pa.uint32(),
        "region": pa.binary(),
        "picture": pa.binary(),
    }
)
LABEL_COLUMNS = [name for name in SCHEMA.names if name not in ("region", "picture")]


def to_table(rows: Sequence[Row]) -> pa.Table:
    return pa.Table.from_pylist([_record(row) for row in rows], SCHEMA)


def to_rows(table: pa.Table) -> list[Row]:
    """Rows of a table; their regions are empty if it has only the label columns."""
    arrays = {  # to_numpy() would import pandas, which takes longer than reading most datasets' labels
        name: np.from_dlpack(table[name].combine_chunks().flatten()).astype(float).reshape(-1, *shape)
        for name, shape in _SHAPES.items()
        if name in table.column_names
    }
    records = table.drop_columns(list(arrays)).to_pylist()
    return [_row(record | {name: arrays[name][at] for name in arrays}) for at, record in enumerate(records)]


def _record(row: Row) -> dict[str, Any]:
    sample, camera = row.sample, row.sample.camera
    arrays = {
        **{name: getattr(sample, name) for name in ("joints_px", "joints_mm", *_OPTIONAL_ARRAYS)},
        "box_px": row.box_px,
        "intrinsics": camera and camera.intrinsics,
        "distortion": camera and camera.distortion[:5],
        "more_distortion": (camera and camera.distortion[5:]) or None,
        "to_region": row.to_region,
    }
    return {
        **{name: getattr(sample, name) for name in _PLAIN},
        **{name: _flat(array, _SHAPES[name]) for name, array in arrays.items()},
        **{"id": row.id, "width": row.size[0], "height": row.size[1], "region": row.region},
        **{"picture_crc": row.picture_crc, "picture": row.picture},
        "fisheye": camera and camera.fisheye,
        "columns": json.dumps(sample.columns) if sample.columns else None,
    }


def _flat(array: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.full(shape, np.nan) if array is None else array, np.float32).ravel()


def _row(record: dict[str, Any]) -> Row:
    fx, fy, cx, cy = record["intrinsics"].tolist()
    lens = np.concatenate([record["distortion"], record.get("more_distortion", [])])
    terms, fisheye = tuple(lens[np.isfinite(lens)].tolist()), bool(record.get("fisheye"))
    sample = Sample(
        **{name: record[name] for name in _PLAIN if name in record},
        **{name: record[name] for name in _OPTIONAL_ARRAYS if name in record and not np.isnan(record[name]).all()},
        joints_px=record["joints_px"],
        joints_mm=record["joints_mm"],
        box_px=record["box_px"],
        camera=Camera(fx, fy, cx, cy, terms, fisheye) if fx > 0 else None,
        columns=json.loads(record["columns"]) if record.get("columns") else None,
    )
    size = (record["width"], record["height"])
    stored = (record.get("region", b""), record["to_region"], record.get("picture_crc"), record.get("picture"))
    return Row(record["id"], sample, record["box_px"], size, *stored)
