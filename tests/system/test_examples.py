"""The examples for robots, on a rendered clip in which a right hand pinches."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from handcore.camera import Camera
from handcore.rig import mean_rig, rotation
from handcore.skeleton import lengths_of
from handdata.rendering.painter import Light, paint
from handdata.rendering.poses import random_pose
from handdata.rendering.skin import Skin, skin_tone
from helpers import ROOT, filmed_scenes, write

CAMERA, WRIST_MM, FRAMES = Camera(400, 400, 160, 160), np.array([0, 80, 500]), 24


@pytest.fixture(scope="module")
def frames():
    rng, rig, opened = np.random.default_rng(2), mean_rig(), np.r_[15, 55, np.zeros(20)]
    poses = (pose for pose, kind in iter(lambda: random_pose(rng), None) if kind == "pinch")
    closed = next(p for p in poses if lengths_of(np.subtract(*rig.posed_joints(p)[[4, 8]])) < 12 and p[9:12].sum() < 60)
    colour, wall = skin_tone(rng, 0.6), np.full((320, 320, 3), (90, 120, 140), np.uint8)
    skin, light = Skin.random(rng, colour, None, textured=True, dressed=False), Light.random(rng, wall, colour)
    axes, pictures = rotation((1, 0, 0), 180) @ rotation((0, 1, 0), -35), [wall.copy() for _ in range(FRAMES)]
    for picture, way in zip(pictures, np.clip(np.linspace(-0.5, 2, FRAMES), 0, 1), strict=True):
        paint(picture, [skin.on(rig, opened + way * (closed - opened)).moved(axes, WRIST_MM)], CAMERA, light)
    return pictures


@pytest.fixture
def example(monkeypatch, capsys):
    def lines_printed(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return lines_printed


def test_the_mediapipe_port_reports_the_pinch_once(frames, example, tmp_path):
    [line] = example("from_mediapipe.py", filmed_scenes(tmp_path / "a.mp4", frames), tmp_path / "b.mp4")
    assert "the right hand pinches" in line
    assert (tmp_path / "b.mp4").stat().st_size > 5000


def test_an_allegro_hand_closes_its_index_finger_on_its_thumb(frames, example, tmp_path):
    wrapper = pytest.importorskip("dex_retargeting.robot_wrapper")
    # The maker's description, with the link at the foot of the palm that dex-retargeting measures from.
    prefix = Path(pytest.importorskip("cmeel").__file__).parents[1] / "cmeel.prefix"
    wrist = """<link name="wrist"/><joint name="foot" type="fixed"><parent link="palm_link"/><child link="wrist"/>
        <origin xyz="0 0 -0.095"/></joint></robot>"""
    text = next(prefix.rglob("allegro_right_hand.urdf")).read_text().replace("</robot>", wrist)
    robot = wrapper.RobotWrapper(str(write(tmp_path / "allegro_hand/allegro_hand_right.urdf", text)))
    lines = [
        json.loads(line)
        for line in example("retarget.py", tmp_path, filmed_scenes(tmp_path / "a.mp4", frames))
        if line[:1] == "{"
    ]

    def gaps_mm(line):
        robot.compute_forward_kinematics(np.array([line["radians"][name] for name in robot.dof_joint_names]))
        thumb, *tips = (robot.get_link_pose(robot.get_link_index(f"link_{n}.0_tip"))[:3, 3] for n in (15, 3, 7))
        return 1000 * lengths_of(tips - thumb)

    assert len(lines) >= FRAMES - 2
    assert gaps_mm(lines[0])[0] > 120
    assert gaps_mm(lines[-1])[0] < 45 < gaps_mm(lines[-1])[1]


def test_the_ros_node_publishes_metres_and_radians_to_stand_ins(frames, example, monkeypatch):
    sent, listeners = {}, {}

    class Node:
        def __init__(self, name):
            self.declare_parameter = lambda name, default: SimpleNamespace(value=default)
            self.create_publisher = lambda kind, topic, depth: SimpleNamespace(
                publish=sent.setdefault(topic, []).append
            )
            self.create_subscription = lambda kind, topic, listener, quality: listeners.update({topic: listener})

    ros = MagicMock(Node=Node, JointState=dict, String=dict, PoseStamped=lambda header: MagicMock())
    for name in ("rclpy", "rclpy.node", "rclpy.qos", "geometry_msgs.msg", "sensor_msgs.msg", "std_msgs.msg"):
        monkeypatch.setitem(sys.modules, name, ros)
    example("ros2_publisher.py")
    listeners["camera_info"](SimpleNamespace(k=CAMERA.matrix.ravel()))
    for at, rgb in enumerate(frames):
        header = SimpleNamespace(stamp=SimpleNamespace(sec=1_800_000_000, nanosec=at * 33_000_000))
        data = rgb[..., ::-1].tobytes()
        listeners["image"](SimpleNamespace(header=header, encoding="bgr8", data=data, height=320, width=320, step=960))
    place, joints = sent["hand/wrist"][-1].pose.position, sent["hand/joints"][-1]
    np.testing.assert_allclose([place.x, place.y, place.z], WRIST_MM / 1000, atol=0.06)
    assert 0.2 < joints["position"][joints["name"].index("index_mcp_flexion")] < 1.6
    assert [sent["hand/contact"][at]["data"] for at in (0, -1)] == ["", "index"]
