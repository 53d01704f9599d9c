# A first run on rendered hands, which are made if the dataset `synthetic` is missing.
extends: scat-plain
model:
  mask_rate: 0
  loss: {pose_length: 0}
train:
  steps: 300
  validate_every: 300
  checkpoint_every: 300
