"""What the server sends besides a hand's own fields: its mesh, and a copy of the picture that any browser shows."""

import base64
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, Field, create_model

from handcore.hand import FIELDS, Hand
from handcore.images import encode_jpeg
from handcore.skeleton import BONES, JOINT_NAMES
from handcore.surface import topology

MESH_HELP = "Add each hand's vertices_mm, in the camera's frame. /v1/mesh has the faces."
_PREVIEW_PX = 1600

_hand_fields: dict[str, Any] = {name: (one.json_type, Field(description=one.meaning)) for name, one in FIELDS.items()}
_hand_fields["vertices_mm"] = (list[tuple[float, float, float]] | None, Field(None, description="With `mesh`"))
HandReply = create_model("HandReply", **_hand_fields)


class Preview(BaseModel):
    width: int = Field(description="Of the upright picture, which the JPEG may show smaller")
    height: int
    jpeg: str = Field(description="In base64")


class Prediction(BaseModel):
    model: str = Field(description="The version that answered")
    hands: list[HandReply]  # type: ignore[valid-type]
    preview: Preview | None = None


class Refusal(BaseModel):
    detail: str


def hands_json(hands: Sequence[Hand], mesh: bool) -> list[dict[str, Any]]:
    return [
        one.to_json() | ({"vertices_mm": one.mesh().vertices_mm.round(1).tolist()} if mesh else {}) for one in hands
    ]


def preview_of(image: np.ndarray) -> dict[str, Any]:
    size = np.array(image.shape[1::-1])
    small = np.maximum(size * min(_PREVIEW_PX / size.max(), 1), 1).round().astype(int).tolist()
    jpeg = encode_jpeg(cv2.resize(image, small, interpolation=cv2.INTER_AREA), 85)
    return {"width": image.shape[1], "height": image.shape[0], "jpeg": base64.b64encode(jpeg).decode()}


def mesh_json() -> dict[str, Any]:
    faces = {"left": topology().faces_of("left").tolist(), "right": topology().faces_of("right").tolist()}
    return {"faces": faces, "joint_names": JOINT_NAMES, "bones": BONES}
