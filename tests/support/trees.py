"""Datasets in their publishers' layouts, written from the published descriptions.

Native orders are spelt out here by name, not taken from the readers.
"""

import pickle

import numpy as np
from PIL import Image
from scipy.io import savemat

from helpers import picture, right_hand, write

WRIST, THUMB, INDEX, MIDDLE, RING, LITTLE = [0], *([*range(base, base + 4)] for base in (1, 5, 9, 13, 17))
FINGERS = [THUMB, INDEX, MIDDLE, RING, LITTLE]
TIP_FIRST = [joint for finger in FINGERS for joint in finger[::-1]]
HO3D = [0, *INDEX[:3], *MIDDLE[:3], *LITTLE[:3], *RING[:3], *THUMB[:3], *(finger[3] for finger in FINGERS)]
STB = WRIST + LITTLE + RING + MIDDLE + INDEX + THUMB
FPHA = [0, *(finger[0] for finger in FINGERS), *(joint for finger in FINGERS for joint in finger[1:])]
K = np.array([[600.0, 0, 320], [0, 600, 240], [0, 0, 1]])


def left_hand(seed=0):
    return right_hand(seed) * (-1, 1, 1)


def project(joints, matrix=K):
    pixels = joints @ matrix.T
    return pixels[:, :2] / pixels[:, 2:]


def rhd(root, masks, part="training"):
    """A picture for each mask, which maps mask values to pixel counts."""
    labels = {}
    for number, counts in enumerate(masks):
        both = np.concatenate([hand(number)[WRIST + TIP_FIRST] for hand in (left_hand, right_hand)])
        labels[number] = {"xyz": both / 1000, "uv_vis": np.c_[project(both), np.ones(42)], "K": K}
        picture(root / part / f"color/{number:05d}.png")
        values = np.repeat(list(counts), list(counts.values()))
        mask = np.pad(values, (0, 4096 - len(values))).astype(np.uint8).reshape(64, 64)
        (root / part / "mask").mkdir(exist_ok=True)
        Image.fromarray(mask).save(root / part / f"mask/{number:05d}.png")
    write(root / part / f"anno_{part}.pickle", pickle.dumps(labels, protocol=2))
    return root


def freihand(root, numbers, entries, part="training", labelled=True):
    write(root / f"{part}_K.json", [K] * entries)
    if labelled:
        write(root / f"{part}_xyz.json", [right_hand(entry) / 1000 for entry in range(entries)])
    for number in numbers:
        picture(root / part / f"rgb/{number:08d}.jpg")
    return root


def ho3d_meta(joints_mm):
    return {"handJoints3D": joints_mm[HO3D] * (1, -1, -1) / 1000, "camMat": K}


def ho3d(root, metas, part="train", suffix="jpg"):
    """`metas` maps "SEQUENCE/0000" to its pickle."""
    write(root / f"{part}.txt", "".join(f"{name}\n" for name in metas))
    for name, meta in metas.items():
        sequence, frame = name.split("/")
        write(root / part / sequence / f"meta/{frame}.pkl", pickle.dumps(meta, protocol=2))
        picture(root / part / sequence / f"rgb/{frame}.{suffix}")
    return root


def stb(root, sequence, rig, poses, views):
    (root / "labels").mkdir(parents=True, exist_ok=True)
    savemat(root / f"labels/{sequence}_{rig}.mat", {"handPara": np.array(poses)[:, STB].transpose(2, 1, 0)})
    for frame in range(len(poses)):
        for view in views:
            picture(root / f"images/{sequence}/{view}_{frame}.png")
    return root


def mhp(root, frames, sequence="data_1"):
    parts = ("KNU1_B", "KNU1_A", "KNU2_A", "KNU3_A")
    names = ["PALM_POSITION", *(f"{finger}_{part}" for finger in ("TH", "F4", "F3", "F2", "F1") for part in parts)]
    for name in ("rvec", "tvec"):
        write(root / f"calibrations/{sequence}/webcam_1/{name}.pkl", pickle.dumps(np.zeros((3, 1)), protocol=0))
    for frame in range(frames):
        joints = right_hand(frame)
        joints[0] = joints[9] + (joints[0] - joints[9]) / 3.6
        lines = [f"{name} {x} {y} {z}\n" for name, (x, y, z) in zip(names, joints, strict=True)]
        write(root / f"annotated_frames/{sequence}/{frame}_joints.txt", "".join(sorted(lines)) + "PALM_NORMAL 0 1 0")
        picture(root / f"annotated_frames/{sequence}/{frame}_webcam_1.jpg")
    return root


def interhand(root, split, frames, invalid=(), black=(), hand_type="right"):
    """One camera, turned a quarter round its axis and away from the world's origin."""
    rotation, position = np.array([[0, 1.0, 0], [-1, 0, 0], [0, 0, 1]]), np.array([5.0, -7, -900])
    images, labels, joints = [], [], {}
    for number, frame in enumerate(frames):
        name = f"Capture0/seq/cam400002/image{frame}.jpg"
        picture(root / "InterHand2.6M_5fps_batch1/images" / split / name, value=0 if frame in black else None)
        facts = {"capture": 0, "subject": 4, "seq_name": "seq", "camera": "400002", "frame_idx": frame}
        images.append({"id": 100 - number, "file_name": name, "width": 640, "height": 480, **facts})
        world = (
            np.concatenate([hand(number)[TIP_FIRST + WRIST] for hand in (right_hand, left_hand)]) @ rotation + position
        )
        valid = np.ones((42, 1))
        for joint in invalid:
            row = (TIP_FIRST + WRIST).index(joint)
            world[row], valid[row] = 1, 0
        joints[frame] = {"world_coord": world}
        labels.append({"id": number, "image_id": 100 - number, "joint_valid": valid, "hand_type": hand_type})
    rig = {"campos": position, "camrot": rotation, "focal": [600, 600], "princpt": [320, 240]}
    stem = f"annotations/{split}/InterHand2.6M_{split}"
    write(root / f"{stem}_data.json", {"images": images, "annotations": labels[::-1]})
    write(root / f"{stem}_camera.json", {"0": {key: {"400002": value} for key, value in rig.items()}})
    write(root / f"{stem}_joint_3d.json", {"0": joints})
    return root


def dexter(root, tips, sequence="Grasp1"):
    folder = root / "dexter+object/data" / sequence
    lines = ["; ".join(", ".join(map(str, point)) for point in [*frame, (1, 2, 3)]) + " ;\n" for frame in tips]
    write(folder / f"annotations/{sequence}3D.txt", "".join(lines))
    for frame in range(len(tips)):
        picture(folder / f"color/Color_{frame + 1:04d}.bmp")
    return root


def fpha(root, sequence, poses, pictures, version="v1"):
    lines = [" ".join(map(str, [f"{frame:04d}", *pose[FPHA].ravel()])) + "\n" for frame, pose in enumerate(poses)]
    write(root / f"Hand_pose_annotation_{version}" / sequence / "skeleton.txt", "".join(lines))
    for frame in range(pictures):
        picture(root / "Video_files" / sequence / f"color/color_{frame:04d}.jpeg", (1920, 1080))
    return root
