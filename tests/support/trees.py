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
# A camera turned a quarter round its axis and away from the world's origin.
TURN, PLACE_MM = np.array([[0, 1.0, 0], [-1, 0, 0], [0, 0, 1]]), np.array([5.0, -7, -900])
DEXYCB_CAMERAS = ("836212060125", "932122061900", "932122062010")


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
    images, labels, joints = [], [], {}
    for number, frame in enumerate(frames):
        name = f"Capture0/seq/cam400002/image{frame}.jpg"
        picture(root / "InterHand2.6M_5fps_batch1/images" / split / name, value=0 if frame in black else None)
        facts = {"capture": 0, "subject": 4, "seq_name": "seq", "camera": "400002", "frame_idx": frame}
        images.append({"id": 100 - number, "file_name": name, "width": 640, "height": 480, **facts})
        world = np.concatenate([hand(number)[TIP_FIRST + WRIST] for hand in (right_hand, left_hand)]) @ TURN + PLACE_MM
        valid = np.ones((42, 1))
        for joint in invalid:
            row = (TIP_FIRST + WRIST).index(joint)
            world[row], valid[row] = 1, 0
        joints[frame] = {"world_coord": world}
        labels.append({"id": number, "image_id": 100 - number, "joint_valid": valid, "hand_type": hand_type})
    rig = {"campos": PLACE_MM, "camrot": TURN, "focal": [600, 600], "princpt": [320, 240]}
    stem = f"annotations/{split}/InterHand2.6M_{split}"
    write(root / f"{stem}_data.json", {"images": images, "annotations": labels[::-1]})
    write(root / f"{stem}_camera.json", {"0": {key: {"400002": value} for key, value in rig.items()}})
    write(root / f"{stem}_joint_3d.json", {"0": joints})
    return root


def dexter(root, tips, sequence="Grasp1", suffix="bmp"):
    folder = root / "dexter+object/data" / sequence
    lines = ["; ".join(", ".join(map(str, point)) for point in [*frame, (1, 2, 3)]) + " ;\n" for frame in tips]
    write(folder / f"annotations/{sequence}3D.txt", "".join(lines))
    for frame in range(len(tips)):
        picture(folder / f"color/Color_{frame + 1:04d}.{suffix}")
    return root


def fpha(root, sequence, poses, pictures, version="v1"):
    lines = [" ".join(map(str, [f"{frame:04d}", *pose[FPHA].ravel()])) + "\n" for frame, pose in enumerate(poses)]
    write(root / f"Hand_pose_annotation_{version}" / sequence / "skeleton.txt", "".join(lines))
    for frame in range(pictures):
        picture(root / "Video_files" / sequence / f"color/color_{frame:04d}.jpeg", (1920, 1080))
    return root


def dexycb(root, subject, sequences, side="right", frames=1, cameras=DEXYCB_CAMERAS[:1], labelled=None):
    """Frame 0 has no hand. Only the sequences in `labelled` get their files."""
    to_master = "".join(f"  - {number}\n" for number in np.c_[TURN.T, PLACE_MM / 1000].ravel())
    poses = "".join(f"  '{name}': !!python/tuple\n{to_master}" for name in (*cameras, "apriltag"))
    write(root / "calibration/extrinsics_20200702_151821/extrinsics.yml", f"extrinsics:\n{poses}master: '1'\n")
    lens = "color: {fx: 600.0, fy: 600.0, ppx: 320.0, ppy: 240.0}\ndepth: {fx: 1}\nextrinsics: !!python/tuple [1]\n"
    for serial in cameras:
        write(root / f"calibration/intrinsics/{serial}_640x480.yml", lens)
    for place in range(sequences):
        folder = root / f"20200709-subject-{subject:02d}/20200709_{141754 + place}"
        count = frames + 1 if labelled is None or place in labelled else 0
        meta = f"serials: {list(cameras)}\nnum_frames: {count}\nextrinsics: '20200702_151821'\n"
        write(folder / "meta.yml", f"{meta}ycb_ids: [1, 11]\nycb_grasp_ind: 1\nmano_sides:\n- {side}\n")
        for serial in cameras:
            for frame in range(count):
                hand = (right_hand if side == "right" else left_hand)(frame) / 1000 if frame else -np.ones((21, 3))
                picture(folder / serial / f"color_{frame:06d}.jpg")
                np.savez(folder / serial / f"labels_{frame:06d}.npz", joint_3d=hand[None].astype(np.float32))
    return root


def hint(root, name, absent=(), hidden=(), with_picture=True):
    """`name` is FOLDER/STEM."""
    joints = project(left_hand() if name.endswith("_l") else right_hand())
    joints[list(absent)] = 0
    flags = {
        "existence": [float(n not in absent) for n in range(21)],
        "occlusion": [float(n in hidden) for n in range(21)],
    }
    write(root / f"{name}.json", [{"bbox": [[200, 100, 450, 380]], "keypoints": joints, **flags}])
    if with_picture:
        picture(root / f"{name}.jpg")
    return root


def assemblyhands(root, part, frames, unseen=(), invalid=(), labelled=True):
    """Both hands, from a camera that moves 1 mm a frame. `unseen` has pairs of a frame and a side."""
    sequence, camera = f"nusar-2021_action_both_9081-c11b_9081_user_id_2021-02-12_{part}", "HMC_21179183"
    images, labels, joints, placements = [], [], {}, {}
    for number, frame in enumerate(frames):
        name = f"ego_images_rectified/{part}/{sequence}/{camera}_mono10bit/{frame:06d}.jpg"
        picture(root / "images" / name)
        images.append(
            {"id": 100 - number, "file_name": name, "seq_name": sequence, "camera": camera, "frame_idx": frame}
        )
        both, position = [hand(frame)[TIP_FIRST + WRIST] for hand in (right_hand, left_hand)], PLACE_MM + frame
        valid = np.tile([joint not in invalid for joint in TIP_FIRST + WRIST], 2)
        joints[f"{frame:06d}"] = {"world_coord": (np.concatenate(both) @ TURN + position) * valid[:, None]}
        placements[f"{frame:06d}"] = {f"{camera}_mono10bit": np.c_[TURN, -TURN @ position]}
        boxes = {side: None if (frame, side) in unseen else [200, 100, 450, 380] for side in ("right", "left")}
        labels.append({"id": number, "image_id": 100 - number, "bbox": boxes, "joint_valid": valid * 1})
    stem = f"annotations/{part}/assemblyhands_{part}"
    write(root / f"{stem}_ego_data_v1-1.json", {"info": {}, "images": images, "annotations": labels[::-1]})
    rig = {"intrinsics": {f"{camera}_mono10bit": K}, "extrinsics": placements}
    write(root / f"{stem}_ego_calib_v1-1.json", {"info": {}, "calibration": {sequence: rig}})
    if labelled:
        write(root / f"{stem}_joint_3d_v1-1.json", {"info": {}, "annotations": {sequence: joints}})
    return root


def recordings(root, count=3, frames=4):
    """Rendered hands, in the layout of the example's reader."""
    from handspan.readers import synthetic

    for number, item in enumerate(synthetic.read(count * frames, clip_share=0)):
        path = write(root / f"take{number // frames}/{number % frames}.jpg", item.picture(item.sample))
        np.savez(path.with_suffix(".npz"), joints_m=item.sample.joints_mm / 1000, K=item.sample.camera.matrix)
    return root
