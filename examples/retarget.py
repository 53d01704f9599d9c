"""Drives a robot hand from a video or a webcam, through dex-retargeting. It prints the robot's joint angles.

    pip install dex-retargeting torch
    git clone https://github.com/dexsuite/dex-urdf
    python retarget.py dex-urdf/robots/hands clip.mp4 --robot allegro > angles.jsonl

Send `radians` to the robot's controller where this prints it.
"""

import argparse
import json

import cv2
import numpy as np
from dex_retargeting.constants import HandType, RetargetingType, RobotName, get_default_config_path
from dex_retargeting.retargeting_config import RetargetingConfig

import handspan


def for_retargeting(hand) -> np.ndarray:
    """The joints in metres in dex-retargeting's frame: x out of the palm, and z along the fingers."""
    return (hand.fitted_joints_mm @ hand.wrist_rotation)[:, [2, 0, 1]] / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("robots", help="dex-urdf's folder of hands")
    parser.add_argument("video", help="a file, or a webcam's number")
    parser.add_argument("--robot", default="allegro", choices=[robot.name for robot in RobotName])
    parser.add_argument("--side", default="right", choices=["left", "right"])
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()

    RetargetingConfig.set_default_urdf_dir(options.robots)
    config = get_default_config_path(RobotName[options.robot], RetargetingType.dexpilot, HandType[options.side])
    # Handspan has smoothed the pose already, and a second filter would only add lag.
    robot = RetargetingConfig.load_from_file(config, {"low_pass_alpha": 1.0}).build()
    origins, tips = robot.optimizer.target_link_human_indices

    tracker = handspan.load(options.model).tracker(side=options.side)
    video = cv2.VideoCapture(int(options.video) if options.video.isdecimal() else options.video)
    if not video.isOpened():
        parser.error(f"{options.video} cannot be opened")
    frame, rate = 0, video.get(cv2.CAP_PROP_FPS) or 30
    while (bgr := video.read()[1]) is not None:
        for hand in tracker.update(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), frame / rate):
            if not hand.poor_fit:  # the robot keeps its last pose
                joints = for_retargeting(hand)
                radians = dict(zip(robot.joint_names, robot.retarget(joints[tips] - joints[origins]), strict=True))
                print(json.dumps({"frame": frame, "radians": radians, "contact": hand.contact}), flush=True)
        frame += 1


if __name__ == "__main__":
    main()
