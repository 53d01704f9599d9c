# general-small at GPU scale.
extends: general-small
model: {backbone: resnet50.a1_in1k, crop_size: 256, width: 256, blocks: 4}
data:
  rendered_rows: 1000000
  train: {synthetic: 0.8, yolo-hands: 0.2}
train: {steps: 100000, batch_size: 256, learning_rate: 1e-3, validate_every: 5000, checkpoint_every: 1000}
finder:
  train: {steps_factor: 0.3, batch_size: 256, precision: auto}
