"""Fitted hands as one binary glTF 2.0 file: a skinned mesh for each, and one animation of them all.

It is in metres, with x right, y up and z towards the camera, which is at the origin.
"""

import json
import shutil
import struct
import tempfile
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from handcore.drawing import SIDE_COLOURS
from handcore.rotations import quaternions_of
from handcore.skeleton import BONES, JOINT_NAMES, JOINTS, TIPS, unit
from handcore.surface import Mesh, topology, vertex_areas
from handspan.env.release import __version__
from handspan.inference.takes import Y_UP, Take

_M = 0.001
_TURNING = np.array([joint for joint in range(JOINTS) if joint not in TIPS])  # in the order of the skin's weights
_PARENTS = np.array([0, *(parent for parent, _ in BONES)])
_COMPONENTS = {"<f4": 5126, "<u2": 5123}
_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_VERTICES, _INDICES = 34962, 34963
_GAP_S = 0.25  # a hand that is gone for longer is hidden meanwhile


def write_glb(file: BinaryIO, takes: Iterable[Take], frame_s: float | None) -> None:
    """With no `frame_s` it is a picture's hands, and has no animation."""
    with tempfile.TemporaryFile() as binary:
        document = _Document(binary)
        for take in takes:
            document.add_hand(take, frame_s)
        text, size = json.dumps(document.to_json(), separators=(",", ":")).encode(), binary.tell()
        text += b" " * (-len(text) % 4)
        file.write(struct.pack("<4sII", b"glTF", 2, 20 + len(text) + (size and 8 + size)))
        file.write(struct.pack("<I4s", len(text), b"JSON") + text)
        if size:
            file.write(struct.pack("<I4s", size, b"BIN\0"))
            binary.seek(0)
            shutil.copyfileobj(binary, file)


class _Document:
    def __init__(self, binary: BinaryIO) -> None:
        self._binary = binary
        self._lists: dict[str, list[Any]] = {}

    def to_json(self) -> dict[str, Any]:
        lists = dict(self._lists)
        roots, motion = lists.pop("roots", None), {key: lists.pop(key, None) for key in ("samplers", "channels")}
        lists |= {"animations": [{"name": "hands", **motion}]} if motion["channels"] else {}
        lists |= {"buffers": [{"byteLength": self._binary.tell()}]} if roots else {}
        asset = {"version": "2.0", "generator": f"Handspan {__version__}"}
        return {"asset": asset, "scene": 0, "scenes": [{"nodes": roots} if roots else {"name": "no hands"}], **lists}

    def add_hand(self, take: Take, frame_s: float | None) -> None:
        """Its nodes stand as in its first frame."""
        rest_m, wrist = take.shape.rig.joints_mm * take.flip * _M, len(self._lists.get("nodes", ()))
        positions_m = take.records["wrist_mm"] * (Y_UP * _M).astype("f4")
        quaternions = np.concatenate([_quaternions(take, chunk) for chunk in take.chunks()])
        quaternions[1:] *= np.where(np.vecdot(quaternions[1:], quaternions[:-1]) < 0, -1, 1).cumprod(axis=0)[..., None]
        offsets_m = np.r_[positions_m[:1], (rest_m - rest_m[_PARENTS])[1:]]
        turns = dict(zip(_TURNING.tolist(), quaternions[0].tolist(), strict=True))
        for joint, name in enumerate(JOINT_NAMES):
            node = {"name": f"{take.side}{take.number}_{name}", "translation": offsets_m[joint].tolist()}
            children = [wrist + child for parent, child in BONES if parent == joint]
            self._add("nodes", node | ({"rotation": turns[joint], "children": children} if children else {}))
        unbind = np.tile(np.eye(4), (JOINTS, 1, 1))  # by columns
        unbind[:, 3, :3] = -rest_m
        joints = list(range(wrist, wrist + JOINTS))
        skin = self._add("skins", {"joints": joints, "skeleton": wrist, "inverseBindMatrices": self._accessor(unbind)})
        body = self._add("nodes", {"name": f"{take.side}{take.number}", "mesh": self._mesh(take), "skin": skin})
        self._lists.setdefault("roots", []).extend([wrist, body])
        if frame_s is not None:
            self._animate(wrist, take.records["time_s"], positions_m, quaternions, frame_s)

    def _mesh(self, take: Take) -> int:
        shared = topology()
        mesh = Mesh(shared.at_rest(take.shape.rig) * take.flip, shared.faces_of(take.side))
        bones = np.argsort(-shared.weights, axis=1)[:, :4]  # no vertex has more
        weights = np.take_along_axis(shared.weights, bones, axis=1)
        attributes = {
            "POSITION": mesh.vertices_mm * _M,
            "NORMAL": unit(vertex_areas(mesh)),
            "JOINTS_0": _TURNING[bones] * (weights > 0),
            "WEIGHTS_0": weights / weights.sum(axis=1, keepdims=True),
        }
        colour = [*((np.array(SIDE_COLOURS[take.side]) / 255) ** 2.2).tolist(), 1]
        surface = {"baseColorFactor": colour, "metallicFactor": 0, "roughnessFactor": 0.6}
        primitive = {
            "attributes": {name: self._accessor(values, _VERTICES) for name, values in attributes.items()},
            "indices": self._accessor(mesh.faces.ravel(), _INDICES),
            "material": self._add("materials", {"name": take.side, "pbrMetallicRoughness": surface}),
        }
        return self._add("meshes", {"name": f"{take.side}{take.number}", "primitives": [primitive]})

    def _animate(
        self, wrist: int, times_s: np.ndarray, positions_m: np.ndarray, quaternions: np.ndarray, frame_s: float
    ) -> None:
        """glTF's core cannot hide a node, so the hand has no size while it is out of view."""
        keys_s, kept = np.unique(times_s.astype("f4"), return_index=True)
        times = self._accessor(keys_s)
        self._channel(wrist, "translation", times, positions_m[kept])
        for joint, turns in zip(_TURNING.tolist(), quaternions.swapaxes(0, 1), strict=True):
            self._channel(wrist + joint, "rotation", times, turns[kept])
        [lasts] = np.nonzero(np.diff(keys_s, append=np.inf) > max(_GAP_S, 2 * frame_s))
        # Half a frame early and late, so that a player whose clock is a little off still shows the ends.
        changes_s = np.c_[keys_s[np.r_[0, lasts[:-1] + 1]] - frame_s / 2, keys_s[lasts] + frame_s / 2].ravel()
        changes_s, sizes = np.r_[0, changes_s], np.arange(len(changes_s) + 1) % 2
        begins = int(changes_s[1] <= 0)
        shown = self._accessor(np.maximum(changes_s[begins:], 0))
        self._channel(wrist, "scale", shown, np.outer(sizes[begins:], np.ones(3)), "STEP")

    def _channel(self, node: int, path: str, times: int, values: np.ndarray, interpolation: str = "LINEAR") -> None:
        sampler = {"input": times, "output": self._accessor(values), "interpolation": interpolation}
        self._add("channels", {"sampler": self._add("samplers", sampler), "target": {"node": node, "path": path}})

    def _accessor(self, values: np.ndarray, target: int | None = None) -> int:
        rows = values.reshape(len(values), -1).astype("<f4" if values.dtype.kind == "f" else "<u2")
        view = {"buffer": 0, "byteOffset": self._binary.tell(), "byteLength": rows.nbytes}
        self._binary.write(rows.tobytes() + bytes(-rows.nbytes % 4))
        accessor = {
            "bufferView": self._add("bufferViews", view | ({"target": target} if target else {})),
            "componentType": _COMPONENTS[rows.dtype.str],
            "type": _TYPES[rows.shape[1]],
            "count": len(rows),
        }
        return self._add("accessors", accessor | {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()})

    def _add(self, kind: str, entry: dict[str, Any]) -> int:
        entries = self._lists.setdefault(kind, [])
        entries.append(entry)
        return len(entries) - 1


def _quaternions(take: Take, records: np.ndarray) -> np.ndarray:
    """[N, 16, 4]: the wrist's rotation, and then each joint's from its parent's frame."""
    digits = take.from_parents(take.shape.armature.walk(records["pose_deg"]).turns).reshape(-1, 15, 3, 3)
    wrist = Y_UP[:, None] * records["rotation"]
    return quaternions_of(np.concatenate([wrist[:, None], digits], axis=1)).astype("f4")
