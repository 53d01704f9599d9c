# A first run on rendered hands, which are made if the dataset `synthetic` is missing.
extends: scat-plain
train:
  steps: 300
  validate_every: 300
  checkpoint_every: 300
