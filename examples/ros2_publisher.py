"""A ROS 2 node that turns a camera's pictures into a wrist's pose and a hand's joint angles.

    python ros2_publisher.py --ros-args -p side:=right \\
        -r image:=/camera/color/image_raw -r camera_info:=/camera/color/camera_info

It publishes hand/wrist (geometry_msgs/PoseStamped), hand/joints (sensor_msgs/JointState) and hand/contact
(std_msgs/String: the finger that touches the thumb, or nothing). ROS's optical frames have Handspan's axes.
It has been tested with stand-ins for ROS's classes, and not on ROS itself.
"""

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String

import handspan


class HandPublisher(Node):
    def __init__(self) -> None:
        super().__init__("handspan")
        self.side = self.declare_parameter("side", "right").value
        self.model = handspan.load(self.declare_parameter("model", "builtin").value)
        self.tracker, self.last_s = None, 0.0
        self.wrist = self.create_publisher(PoseStamped, "hand/wrist", 1)
        self.joints = self.create_publisher(JointState, "hand/joints", 1)
        self.contact = self.create_publisher(String, "hand/contact", 1)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(CameraInfo, "camera_info", self.on_camera, newest)
        self.create_subscription(Image, "image", self.on_image, newest)

    def on_camera(self, info: CameraInfo) -> None:
        self.tracker = self.tracker or self.model.tracker(intrinsics=info.k, side=self.side)

    def on_image(self, image: Image) -> None:
        time_s = image.header.stamp.sec + image.header.stamp.nanosec / 1e9
        if time_s < self.last_s:  # a bag that plays in a loop
            self.tracker = None
        self.last_s = time_s
        if self.tracker is None:
            return
        if image.encoding not in ("rgb8", "bgr8"):
            raise ValueError(f"the pictures must be rgb8 or bgr8, not {image.encoding}")
        rows = np.frombuffer(image.data, np.uint8).reshape(image.height, image.step)
        pixels = rows[:, : 3 * image.width].reshape(image.height, image.width, 3)
        for hand in self.tracker.update(pixels if image.encoding == "rgb8" else pixels[..., ::-1], time_s):
            if not hand.poor_fit:
                self.publish(hand, image.header)

    def publish(self, hand, header) -> None:
        wrist = PoseStamped(header=header)
        place, turn = wrist.pose.position, wrist.pose.orientation
        place.x, place.y, place.z = (hand.wrist_mm / 1000).tolist()
        turn.x, turn.y, turn.z, turn.w = hand.wrist_quaternion.tolist()
        self.wrist.publish(wrist)
        radians = np.radians(list(hand.angles_deg.values())).tolist()
        self.joints.publish(JointState(header=header, name=list(hand.angles_deg), position=radians))
        self.contact.publish(String(data="".join(finger for finger, touches in hand.contact.items() if touches)))


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(HandPublisher())
