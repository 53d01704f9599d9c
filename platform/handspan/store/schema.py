"""The Parquet schema, and rows to and from it."""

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
}
# Flat float32 lists, NaN where unknown.
_SHAPES = {
    "joints_px": (JOINTS, 2),
    "joints_mm": (JOINTS, 3),
    "box_px": (4,),
    "intrinsics": (4,),
    "distortion": (5,),
    "to_region": (2, 3),
}
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        **_PLAIN,
        **{name: pa.list_(pa.float32(), int(np.prod(shape))) for name, shape in _SHAPES.items()},
        "width": pa.int32(),
        "height": pa.int32(),
        "region": pa.binary(),
    }
)
LABEL_COLUMNS = [name for name in SCHEMA.names if name != "region"]


def to_table(rows: Sequence[Row]) -> pa.Table:
    def record(row: Row) -> dict[str, Any]:
        sample, camera = row.sample, row.sample.camera
        arrays = {
            "joints_px": sample.joints_px,
            "joints_mm": sample.joints_mm,
            "box_px": row.box_px,
            "intrinsics": camera.intrinsics if camera else np.full(4, np.nan),
            "distortion": camera.distortion if camera else np.full(5, np.nan),
            "to_region": row.to_region,
        }
        return {
            **{name: getattr(sample, name) for name in _PLAIN},
            **{name: np.asarray(array, np.float32).ravel() for name, array in arrays.items()},
            **{"id": row.id, "width": row.size[0], "height": row.size[1], "region": row.region},
        }

    return pa.Table.from_pylist([record(row) for row in rows], SCHEMA)


def to_rows(table: pa.Table) -> list[Row]:
    """Rows of a table; their regions are empty if it has only the label columns."""
    arrays = {
        name: table[name].combine_chunks().flatten().to_numpy().astype(float).reshape(-1, *shape)
        for name, shape in _SHAPES.items()
    }
    rows = []
    for at, record in enumerate(table.drop_columns(list(_SHAPES)).to_pylist()):
        fx, fy, cx, cy = arrays["intrinsics"][at].tolist()
        sample = Sample(
            **{name: record[name] for name in _PLAIN},
            joints_px=arrays["joints_px"][at],
            joints_mm=arrays["joints_mm"][at],
            box_px=arrays["box_px"][at],
            camera=Camera(fx, fy, cx, cy, tuple(arrays["distortion"][at].tolist())) if fx > 0 else None,
        )
        size, region = (record["width"], record["height"]), record.get("region", b"")
        rows.append(Row(record["id"], sample, arrays["box_px"][at], size, region, arrays["to_region"][at]))
    return rows
