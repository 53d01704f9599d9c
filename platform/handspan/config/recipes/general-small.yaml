# A model for any hand, on two CPU cores: rendered hands for 3D, and real photos with 2D labels.
model:
  kind: lifter
  backbone: resnet18.a1_in1k
  crop_size: 96
  upright: true
  loss: {guessed_side: 5}
data:
  train: {synthetic: 0.7, yolo-hands: 0.3}
  rendered_rows: 50000
  val_rows: 512
  augment:
    rotation_deg: 180
    refit: true
    scale: 0.12
    shift: 0.06
    colour: 0.35
    motion_blur: 0.15
    occlusion: 0.08
    things: 0.15
    backdrop: 0.8
    restyle: 0.3
    wrong_side: 0.2
train:
  steps: 5000
  batch_size: 64
  learning_rate: 2e-3
  warmup: 0.03
  weight_decay: 0.05
  validate_every: 2500
finder:
  data: {val_rows: 192}
  train: {steps_factor: 0.5, batch_size: 32, learning_rate: 1e-3, precision: fp32, validate_every: 5000}
