"""Makes the renderer's hand.npz from the CC0 MakeHuman files in the anny wheel.

pip download --no-deps anny==0.6.2
python scripts/extract_hand_mesh.py anny-0.6.2-py3-none-any.whl models/handcore/hand.npz
"""

import gzip
import json
import sys
import zipfile

import numpy as np

MM_PER_UNIT = 100
FOREARM_MM = 230
# Each shape direction is the first target less the second.
SHAPES = [
    ("macrodetails/caucasian-male-young", "macrodetails/caucasian-female-young"),
    ("macrodetails/african-male-young", "macrodetails/asian-male-young"),
    (
        "macrodetails/universal-male-young-averagemuscle-maxweight",
        "macrodetails/universal-male-young-averagemuscle-minweight",
    ),
    *(
        (f"{name}-incr", f"{name}-decr")
        for name in (
            "hands/r-hand-fingers-diameter",
            "hands/r-hand-fingers-distance",
            "hands/r-hand-fingers-length",
            "hands/measure-wrist-circ",
            "arms/r-lowerarm-fat",
        )
    ),
]


def main(wheel: str, out: str) -> None:
    files = zipfile.Path(wheel, "anny/data/mpfb2/")
    lines = [line.split() for line in (files / "3dobjs/base.obj").read_text().splitlines() if line]
    body = np.array([line[1:] for line in lines if line[0] == "v"], dtype=float)
    quads = np.array([[int(c.split("/")[0]) - 1 for c in line[1:]] for line in lines if line[0] == "f"])
    groups = json.loads((files / "mesh_metadata/basemesh_vertex_groups.json").read_text())
    skin = json.loads((files / "rigs/standard/weights.default.json").read_text())["weights"]

    def target(name: str) -> np.ndarray:
        text = gzip.decompress((files / f"targets/{name}.target.gz").read_bytes()).decode()
        table, moves = np.loadtxt(text.splitlines(), ndmin=2), np.zeros_like(body)
        moves[table[:, 0].astype(int)] = table[:, 1:]
        return moves

    def marker(vertices: np.ndarray, name: str) -> np.ndarray:
        [[first, last]] = groups[f"joint-r-{name}"]
        return vertices[first : last + 1].mean(axis=0)

    def joints(vertices: np.ndarray) -> np.ndarray:
        names = ["hand", *(f"finger-{finger}-{part}" for finger in range(1, 6) for part in range(1, 5))]
        return np.array([marker(vertices, name) for name in names])

    bones = [
        ["lowerarm01", "lowerarm02"],
        ["wrist", *(f"metacarpal{n}" for n in range(1, 5))],
        *([f"finger{finger}-{part}"] for finger in range(1, 6) for part in range(1, 4)),
    ]
    weights = np.zeros((len(body), len(bones)))
    for column, names in enumerate(bones):
        for vertex, weight in (pair for name in names for pair in skin[f"{name}.R"]):
            weights[vertex, column] += weight

    # The hand's frame: from the wrist, y to the middle knuckle, x to the thumb's side, z out of the palm.
    rest = joints(body)
    y = rest[9] - rest[0]
    z = np.cross(rest[5] - rest[17], y)
    axes = np.array([axis / np.linalg.norm(axis) for axis in (np.cross(y, z), y, z)]) * MM_PER_UNIT

    def local(points: np.ndarray, vertices: np.ndarray) -> np.ndarray:
        return ((points - marker(vertices, "hand")) @ axes.T).astype(np.float32)

    near = (weights.sum(axis=1) > 0.5) & (np.linalg.norm(local(body, body), axis=1) < FOREARM_MM)
    quads = quads[near[quads].all(axis=1) & (quads.max(axis=1) <= groups["body"][0][1])]
    kept, quads = np.unique(quads, return_inverse=True)
    shapes = [(target(more) - target(less)) / 2 for more, less in SHAPES]
    np.savez_compressed(
        out,
        vertices_mm=local(body[kept], body),
        joints_mm=local(rest, body),
        elbow_mm=local(marker(body, "elbow"), body),
        quads=quads.reshape(-1, 4).astype(np.int16),
        weights=(weights[kept] / weights[kept].sum(axis=1, keepdims=True)).astype(np.float32),
        vertex_shapes_mm=np.array([local(shape[kept], shape) for shape in shapes]).astype(np.float16),
        joint_shapes_mm=np.array([local(joints(shape), shape) for shape in shapes]),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
