"""A typical MediaPipe Hands script, ported. Each comment has the line that it replaces.

    python from_mediapipe.py clip.mp4 drawn.mp4

It draws the hands, and prints where each pinch of the thumb and the index finger begins.
"""

import sys

import cv2

import handspan  # import mediapipe as mp

source, target = sys.argv[1:]
video, drawn = cv2.VideoCapture(source), None
# hands = mp.solutions.hands.Hands(max_num_hands=2, min_detection_confidence=0.5)
tracker = handspan.load("builtin").tracker(max_hands=2, min_score=0.5)  # mirrored=True for a flipped selfie
frame, rate, pinching = 0, video.get(cv2.CAP_PROP_FPS) or 30, set()

while (bgr := video.read()[1]) is not None:
    rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    hands = tracker.update(rgb, frame / rate)  # result = hands.process(rgb)
    for hand in hands:  # for landmarks, handedness in zip(result.multi_hand_landmarks, result.multi_handedness):
        x, y = hand.joints_px[8]  # landmarks.landmark[8].x * width, landmarks.landmark[8].y * height
        side = hand.side  # handedness.classification[0].label, which is swapped unless the picture is flipped
        if hand.contact["index"] and hand.track_id not in pinching:  # your own threshold on the world landmarks
            print(f"frame {frame}: the {side} hand pinches at {x:.0f}, {y:.0f}")
    pinching = {hand.track_id for hand in hands if hand.contact["index"]}

    rgb = handspan.draw(rgb, hands)  # mp.solutions.drawing_utils.draw_landmarks(bgr, landmarks, HAND_CONNECTIONS)
    drawn = drawn or cv2.VideoWriter(target, cv2.VideoWriter.fourcc(*"mp4v"), rate, rgb.shape[1::-1])
    drawn.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    frame += 1

if not drawn:
    sys.exit(f"{source} has no frames that can be read")
drawn.release()
