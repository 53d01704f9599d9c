# One leg of the small network that ships as builtin-fast. Its photos have their depth from builtin.
# docs/train/general-vit.md says how to ingest them. The next leg is the same command with init_from=MODEL.
extends: general-vit
model: {backbone: tf_mobilenetv3_large_minimal_100.in1k, crop_size: 96, width: 96}
data:
  train: {fresh-renders: 0.69, ti1k-3d: 0.08, letters-3d: 0.08, digits-3d: 0.1, faces: 0.025, panoramas: 0.025}
  augment: {no_hand: 0.05}
train:
  steps: 3000
  batch_size: 48
  learning_rate: 2e-3
  backbone_rate: 1
  layer_decay: 1
  ema: 0.99
  validate_every: 100000
  # These layers have the largest maps, and a third of a step's time.
  freeze: [backbone.net.conv_stem, backbone.net.bn1, backbone.net.blocks.0, backbone.net.blocks.1]
finder: null
