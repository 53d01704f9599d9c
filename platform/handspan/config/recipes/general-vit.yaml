# One leg of the model that ships as builtin: about an hour on one core. docs/train/general-vit.md says how to ingest its photos.
# The next leg is the same command with init_from=MODEL, and renders new hands.
model:
  kind: lifter
  backbone: vit_small_patch14_reg4_dinov2.lvd142m
  crop_size: 112
  upright: true
  presence: true
  loss: {bones: 0.5, fingertips: 0.15}
render: {name: fresh-renders, rows: 50000, backgrounds: panoramas, faces: faces}
data:
  train: {fresh-renders: 0.7, ti1k: 0.08, letters: 0.08, digits: 0.11, faces: 0.02, panoramas: 0.01}
  val_rows: 256
  augment:
    rotation_deg: 180
    refit: true
    scale: 0.14
    shift: 0.06
    colour: 0.35
    motion_blur: 0.15
    occlusion: 0.05
    things: 0.15
    backdrop: 0.8
    restyle: 0.3
    first_look: 0.22
    wrong_side: 0.15
    no_hand: 0.04
train:
  steps: 3200
  batch_size: 32
  learning_rate: 1e-3
  backbone_rate: 0.2
  layer_decay: 0.85
  warmup: 0.04
  weight_decay: 0.05
  beta2: 0.98
  grad_clip: 50
  ema: 0.995
  validate_every: 3200 # at the end only: 256 rows are too few to choose between checkpoints
  checkpoint_every: 200
finder:
  model: {backbone: tf_mobilenetv3_large_minimal_100.in1k}
  data: {val_rows: 192}
  train:
    steps_factor: 0.75
    learning_rate: 1e-3
    backbone_rate: 1
    layer_decay: 1
    precision: fp32
    validate_every: 5000
